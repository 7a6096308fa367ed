"""TLS, proxies and address families, with servers and proxies on loopback."""

import asyncio
import os
import socket
import ssl
import subprocess
import sys
from datetime import timedelta
from shutil import which
from threading import Thread

import pytest

from jevoss.backends import http
from jevoss.targets import resolve
from tests.support.vendors import NOUL, Server, ask, backend_for
from tests.support.vendors import clean_environment as clean_environment

REPLY = {"answers": {"risk": {"type": "noul", "noul": 0.8}}}
TOKEN = "Zq8Xw3Lp0vT7nB5mK2cR9d"


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """A folder with a private authority's `ca.pem`, and the `server.pem` that it signed."""
    if not which("openssl"):
        pytest.skip("needs openssl")
    folder = tmp_path_factory.mktemp("certificates")
    signed = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    for name, more in (("ca", ""), ("server", signed)):
        words = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"
        subprocess.run(words.split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def secure_server(certificates):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "server.pem", certificates / "server.key")
    server = Server(REPLY)
    server._http.socket = context.wrap_socket(server._http.socket, server_side=True)
    server.url = server.url.replace("http", "https")
    with server:
        yield server


@pytest.fixture
def as_if_remote(monkeypatch):
    monkeypatch.setattr(http, "is_loopback", lambda _: False)


@pytest.fixture
def no_certificates(monkeypatch):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.setenv(name, "missing")


def test_an_unknown_certificate_is_refused_before_anything_is_sent(secure_server):
    failure = ask(resolve(f"{secure_server.url}/{TOKEN}"), NOUL)
    assert (failure.cause, failure.message) == ("denied", f"no secure connection to {secure_server.url}")
    assert "certificate" in failure.detail and TOKEN not in str(failure) and not secure_server.seen


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep their own store")
def test_a_private_authority_can_be_trusted_but_only_for_the_name_that_it_signed(
    secure_server, certificates, monkeypatch
):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates / "ca.pem"))
    assert ask(resolve(secure_server.url), NOUL).answers["risk"].label == "yes"
    assert ask(resolve(secure_server.url.replace("127.0.0.1", "localhost")), NOUL).cause == "denied"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep their own store")
def test_only_https_needs_certificates(no_certificates, as_if_remote, secure_server):
    with Server(REPLY) as server:
        assert ask(resolve(server.url), NOUL).answers["risk"].label == "yes"
    assert "No CA certificates" in ask(resolve(secure_server.url), NOUL).detail


def test_a_loopback_server_is_not_reached_through_a_proxy(monkeypatch):
    with Server(REPLY) as proxy, Server(REPLY) as server:
        monkeypatch.setenv("http_proxy", proxy.url)
        ask(resolve(server.url), NOUL)
    assert (len(server.seen), len(proxy.seen)) == (1, 0)


@pytest.mark.parametrize("scheme", ["http://", ""])
@pytest.mark.parametrize(
    ("no_proxy", "proxied"),
    [
        ("", True),
        ("127.0.0.1", False),
        ("*", False),
        ("127.0.0.1:{port}", False),
        ("127.0.0.1:1", True),
        ("127.0.0.0/8", False),
        ("127.1.0.0/16", True),
    ],
)
def test_another_host_is_reached_through_the_proxy_unless_exempt(as_if_remote, monkeypatch, scheme, no_proxy, proxied):
    with Server(REPLY) as proxy, Server(REPLY) as server:
        monkeypatch.setenv("http_proxy", proxy.url.replace("http://", scheme))
        monkeypatch.setenv("NO_PROXY", no_proxy.format(port=server.url.rpartition(":")[2]))
        assert ask(resolve(server.url), NOUL).answers["risk"].label == "yes"
    assert (bool(proxy.seen), bool(server.seen)) == (proxied, not proxied)


def test_a_proxy_that_refuses_a_tunnel_sees_no_key_and_its_password_is_not_shown(
    as_if_remote, secure_server, monkeypatch
):
    heard = []

    def refuse():
        with listener.accept()[0] as connection:
            heard.append(connection.recv(65536))
            connection.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        Thread(target=refuse, daemon=True).start()
        monkeypatch.setenv("HTTPS_PROXY", f"http://ann:hunter2@127.0.0.1:{listener.getsockname()[1]}")
        failure = ask(resolve(secure_server.url, api_key=TOKEN), NOUL)
    assert heard[0].startswith(b"CONNECT 127.0.0.1:") and TOKEN.encode() not in heard[0]
    assert failure.cause == "unreachable" and "proxy" in failure.detail and "hunter2" not in str(failure)


@pytest.mark.skipif(not socket.has_ipv6, reason="needs IPv6")
def test_ipv4_reaches_no_ipv6_address():
    server = Server(REPLY)
    server._http.socket.close()
    try:
        server._http.socket = socket.create_server(("::1", 0), family=socket.AF_INET6)
    except OSError:
        pytest.skip("needs IPv6")
    url = f"http://[::1]:{server._http.socket.getsockname()[1]}"
    with server, Server(REPLY) as other:
        assert ask(resolve(url), NOUL).answers["risk"].label == "yes"
        assert ask(resolve(url, ipv4=True), NOUL).message == f"nothing answers at {url}"
        assert ask(resolve(other.url.replace("127.0.0.1", "localhost"), ipv4=True), NOUL).answers["risk"].label == "yes"
    assert len(server.seen) == 1


def test_an_idle_connection_is_closed(monkeypatch):
    monkeypatch.setattr(http, "IDLE_TIMEOUT", timedelta(seconds=0.1))

    async def main():
        closed = asyncio.Event()

        async def answer(reader, writer):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")
            await reader.read()
            writer.close()
            closed.set()

        async with await asyncio.start_server(answer, "127.0.0.1", 0) as server, asyncio.timeout(20):
            backend = backend_for(resolve(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"))
            assert await backend.open() == {}
            await closed.wait()
            await backend.close()

    asyncio.run(main())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_can_make_calls():
    request = {"state": "s", "questions": NOUL.questions}
    with Server(REPLY) as server:
        code = f"""
import jevoss, os
jevoss.ask({request!r}, {server.url!r})
if child := os.fork():
    raise SystemExit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
jevoss.ask({request!r}, {server.url!r})"""
        assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0
    assert sum(bool(call.body) for call in server.seen) == 2
