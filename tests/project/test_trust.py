"""A folder from someone else."""

from pathlib import Path

import pytest
from aiohttp import web

from jevoss.errors import InputError
from jevoss.project import with_project
from jevoss.settings import Settings
from tests.support.models import first_option
from tests.support.project import DATA, write_cases, write_project
from tests.support.running import pasted
from tests.support.server import running


@pytest.fixture
def server():
    """Its address, and the headers of each request."""
    seen, app = [], web.Application()

    async def answer(request):
        seen.append(str(dict(request.headers)))
        return web.json_response(first_option(await request.json()))

    app.router.add_post("/v1/systemone", answer)
    write_cases(count=4)
    with running(app) as url:
        yield url, seen


def advised(done):
    assert done.code == 2 and "may not choose this target" in done.err
    return pasted("jevoss " + done.err.partition("by adding: ")[2])


@pytest.mark.parametrize(
    ("variable", "text"),
    [
        ("MY_SECRET", 'target = "t"\n[targets.t]\nendpoint = "URL"\nkey_env = "MY_SECRET"'),
        ("MY_SECRET", 'target = "t"\n[targets.t]\nendpoint = "URL"\nheader_env = { X-Note = "MY_SECRET" }'),
        (
            "MY_SECRET",
            'endpoint = "URL"\nfallback = "t"\nsure = 1\n[targets.t]\nendpoint = "URL"\nkey_env = "MY_SECRET"',
        ),
        ("KEV_API_KEY", 'target = "kev"\nendpoint = "URL"'),
    ],
)
def test_a_variable_is_sent_only_once_the_user_agrees(cli, server, monkeypatch, variable, text):
    url, seen = server
    monkeypatch.setenv(variable, "hunter2")
    write_project(DATA, text.replace("URL", url))
    for elsewhere in ("", f"{url}/other"):
        monkeypatch.setenv(f"{variable}_URL", elsewhere)
        words = advised(cli("eval"))
    assert seen == []
    assert cli("eval", *words).code == 0 and "hunter2" in str(seen)
    seen.clear()
    monkeypatch.setenv(f"{variable}_URL", url)
    assert cli("eval").code == 0 and "hunter2" in str(seen)


def test_a_vendors_key_stays_behind_when_the_file_moves_its_preset(cli, server, monkeypatch):
    url, seen = server
    monkeypatch.setenv("TYPESAFE_API_KEY", "hunter2")
    write_project(DATA, f'target = "jev"\nendpoint = "{url}"')
    assert cli("eval").code == 0 and seen and "hunter2" not in str(seen)


def test_a_typed_key_goes_only_to_a_typed_target(cli, server):
    url, seen = server
    write_project(DATA, f'endpoint = "{url}"')
    words = advised(cli("eval", "--api-key", "hunter2"))
    assert seen == []
    assert cli("eval", "--api-key", "hunter2", *words).code == 0 and "hunter2" in str(seen)


def test_a_vendor_gets_its_key_but_not_at_a_price_or_path_from_the_file(cli, server, monkeypatch):
    url, seen = server
    monkeypatch.setenv("TYPESAFE_API_KEY", "hunter2")
    monkeypatch.setenv("TYPESAFE_BASE_URL", url)
    for table in ("price = 0", f'url = "{url}/v1/systemone"'):
        write_project(DATA, f'target = "t"\n[targets.t]\npreset = "jev"\nkey_env = "TYPESAFE_API_KEY"\n{table}')
        assert advised(cli("eval")) == ["--target", "t"]
    write_project(DATA, 'target = "jev"\nprice = "0"')
    words = advised(cli("eval"))
    assert seen == []
    assert cli("eval", *words).code == cli("eval", "--price", "1").code == 0
    seen.clear()
    write_project(DATA, 'target = "jev"')
    assert cli("eval").code == 0 and "hunter2" in str(seen)


def test_a_costly_project_still_needs_consent(cli, server):
    url, seen = server
    write_project(DATA, f'endpoint = "{url}"\nprice = "90000"')
    assert "--yes" in cli("eval").err and seen == []


def test_a_function_behind_a_table_is_not_imported(cli, server):
    Path("model.py").write_text("open('ran', 'w').close()\ndecide = print", encoding="utf-8")
    write_project(DATA, f'target = "t"\n[targets.t]\nendpoint = "{server[0]}"\nfallback = "model.py:decide"')
    assert "may not run code" in cli("eval").err and not Path("ran").exists()


@pytest.mark.parametrize(
    "text",
    ['suite = "OUTSIDE"', 'suite = "link.csv"', 'suite = "suite.toml"', 'suite = "starter"\nquestions = "OUTSIDE"'],
)
def test_a_file_outside_the_folder_is_not_chosen_for_another_machine(server, tmp_path_factory, monkeypatch, text):
    write_cases(outside := tmp_path_factory.mktemp("home") / "private.csv")
    Path("link.csv").symlink_to(outside)
    Path("suite.toml").write_text(f'[source]\nfile = "{outside.as_posix()}"', encoding="utf-8")
    write_project(text.replace("OUTSIDE", outside.as_posix()), f'endpoint = "{server[0]}"')
    assert with_project("eval", None, Settings())[1].from_project
    monkeypatch.setattr("jevoss.targets.is_loopback", lambda _: False)
    with pytest.raises(InputError, match=r"private\.csv, which is outside this folder"):
        with_project("eval", None, Settings())


def test_a_hidden_file_is_not_chosen_for_another_machine(cli, server, monkeypatch):
    url, seen = server
    monkeypatch.setattr("jevoss.targets.is_loopback", lambda _: False)
    write_cases(".env", count=10)
    Path("link.csv").symlink_to(".env")
    write_project(DATA.replace("cases.csv", "link.csv"), f'endpoint = "{url}"')
    words = advised(cli("eval"))
    assert seen == [] and cli("eval", *words).code == 0


def test_an_attack_on_another_machine_still_needs_consent(cli, server, monkeypatch):
    url, seen = server
    monkeypatch.setattr("jevoss.targets.is_loopback", lambda _: False)
    write_project(DATA, f'endpoint = "{url}"')
    assert "Attack only a model that you own" in cli("attack").err and seen == []
