import json
import os
import shutil
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.vendors import Server

REQUEST = {"state": "s", "questions": {"q": {"type": "noul", "instructions": "?"}}}
REPLY = {"answers": {"q": {"type": "noul", "noul": 0.75}}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(REPLY).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def secure_server(tmp_path):
    """Its address, and its self-signed certificate."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    words = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*words.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}", certificate
        server.shutdown()


def python(*words, trusting=None):
    env = os.environ | ({"SSL_CERT_FILE": str(trusting)} if trusting else {})
    return subprocess.run([sys.executable, *words], env=env, capture_output=True, text=True, timeout=60)


def test_only_a_trusted_certificate_is_accepted(secure_server):
    url, certificate = secure_server
    ask = ["-m", "jevoss", "ask", json.dumps(REQUEST), "--endpoint", url]
    assert python(*ask, trusting=certificate).returncode == 0
    assert "no secure connection" in python(*ask).stderr


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_plain_http_works_in_a_forked_process():
    with Server(REPLY) as server:
        code = f"""
import jevoss, os
jevoss.ask({REQUEST!r}, {server.url!r})
if child := os.fork():
    raise SystemExit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
jevoss.ask({REQUEST!r}, {server.url!r})"""
        assert python("-c", code).returncode == 0
    assert sum(bool(call.body) for call in server.seen) == 2


def test_plain_http_needs_no_certificates(monkeypatch, cli):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.setenv(name, "missing")
    with Server(REPLY) as server:
        assert cli("ask", json.dumps(REQUEST), "--endpoint", server.url).code == 0
