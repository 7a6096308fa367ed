import socket

import pytest

from jevoss.errors import InputError, UnreachableError
from jevoss.serve import serve
from jevoss.targets import resolve


class WouldBindError(Exception):
    pass


@pytest.fixture
def no_sockets(monkeypatch):
    def create_server(address, **_):
        raise WouldBindError(address)

    monkeypatch.setattr(socket, "create_server", create_server)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.7", "models.example", "localhost.example", "x@localhost"])
def test_an_address_that_others_can_reach_needs_a_key(no_sockets, model, host):
    with pytest.raises(InputError, match="JEVOSS_SERVE_KEY"):
        serve(resolve(model), host=host)
    with pytest.raises(WouldBindError):
        serve(resolve(model), host=host, key="s3cret")


@pytest.mark.parametrize("options", [{"key": ""}, {"key": "two words"}, {"host": ""}, {"port": 70000}])
def test_an_unusable_key_host_or_port_is_refused(no_sockets, model, options):
    with pytest.raises(InputError, match="The server"):
        serve(resolve(model), **options)


def test_the_default_address_is_loopback(no_sockets, model):
    with pytest.raises(WouldBindError) as raised:
        serve(resolve(model))
    assert raised.value.args == (("127.0.0.1", 8080),)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "0.0.0.0"])
def test_it_will_not_serve_in_front_of_itself(no_sockets, model, host):
    for target in (resolve("http://localhost:8080"), resolve(model, fallback="http://127.0.0.1:8080")):
        with pytest.raises(InputError, match="could ask itself"):
            serve(target, host=host, key="s3cret")


def test_a_port_in_use_is_named(served, model):
    port = int(served().rpartition(":")[2])
    with pytest.raises(InputError, match=f"port {port}: .* Choose another --port"):
        serve(resolve(model), port=port)


def test_an_unreachable_model_stops_the_server_from_starting():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(UnreachableError):
            serve(resolve(f"http://127.0.0.1:{silent.getsockname()[1]}"), port=0, ready=pytest.fail)
