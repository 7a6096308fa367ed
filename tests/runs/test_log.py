"""Run folders: where one may be made, and what damage does."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import jevoss
from jevoss.commands.blocking import wait_for
from jevoss.commands.evaluate.resuming import prepare_resume
from jevoss.runs.batch import Batch
from jevoss.runs.log import CALLS, HEADER, ITEMS, Run
from jevoss.settings import Settings
from tests.support.faults import edit_header, steady_model
from tests.support.models import item_number, make_items

fuzz = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=20)
VALUES = [None, True, -1, 0, 3, 2**63, 1e308, -0.5, "", "tea", "a/b", "state", [], [[]], [0], {}, {"tea": "x"}]


def picky(request, model=steady_model()):  # noqa: B008
    if item_number(request) == 1:
        raise ValueError("no")
    return model(request)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("whole")
    jevoss.probe(make_items(3, ("choice", "noul", "score")), picky, run=path, words=20)
    return path


def copy_with(whole, name, data):
    shutil.copytree(whole, "r", dirs_exist_ok=True)
    Path("r", name).write_bytes(data)


def opens_or_is_refused():
    """Anything but an `InputError` fails the test."""
    for use in (lambda: repr(jevoss.load_run("r")), lambda: repr(jevoss.resume("r", steady_model()))):
        try:
            assert use()
        except jevoss.InputError as error:
            assert str(error)


def places(value):
    for key, part in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(part)


@fuzz
@given(st.data())
def test_a_log_cut_anywhere_opens_with_its_whole_records_and_is_not_called_complete(whole, data):
    content = (whole / CALLS).read_bytes()
    kept = content[: data.draw(st.integers(0, len(content) - 1))]
    copy_with(whole, CALLS, kept)
    report = jevoss.load_run("r")
    assert report["requests"]["sent"] == kept.count(b"\n")
    assert not report.complete and "holds only" in report["warnings"][0] and repr(report)


@fuzz
@given(st.sampled_from([HEADER, ITEMS, CALLS]), st.data(), st.integers(0, 30), st.binary(max_size=8))
def test_garbage_in_any_file_is_never_a_crash(whole, name, data, removed, added):
    content = (whole / name).read_bytes()
    at = data.draw(st.integers(0, len(content)))
    copy_with(whole, name, content[:at] + added + content[at + removed :])
    opens_or_is_refused()


@fuzz
@given(st.sampled_from([HEADER, ITEMS, CALLS]), st.data(), st.sampled_from([*VALUES, ...]))
def test_a_wrong_value_in_any_file_is_never_a_crash(whole, name, data, value):
    content = (whole / name).read_bytes()
    lines = [json.loads(line) for line in ([content] if name == HEADER else content.splitlines())]
    every = list(places(lines))
    holder, key = every[data.draw(st.integers(0, len(every) - 1))]
    if value is ...:
        del holder[key]
    else:
        holder[key] = value
    copy_with(whole, name, "".join(json.dumps(line) + "\n" for line in lines).encode())
    opens_or_is_refused()


def test_a_damaged_line_is_named(whole):
    copy_with(whole, CALLS, (whole / CALLS).read_bytes().replace(b"\n", b"\n\x00\n", 1))
    with pytest.raises(jevoss.InputError, match=r"calls\.jsonl:2: the line is damaged"):
        jevoss.load_run("r")


def test_lost_items_are_not_taken_for_a_smaller_run(whole):
    copy_with(whole, ITEMS, (whole / ITEMS).read_bytes()[:-5])
    Path("r", CALLS).write_bytes(b"")
    with pytest.raises(jevoss.InputError, match="ends after 2 of the run's items"):
        jevoss.resume("r", picky)


def test_a_log_with_repeated_lines_is_not_called_complete(whole):
    copy_with(whole, CALLS, (whole / CALLS).read_bytes() * 2)
    assert "count twice" in jevoss.load_run("r")["warnings"][0]


@pytest.mark.parametrize("name", [HEADER, ITEMS, CALLS])
def test_a_missing_file_is_named(whole, cli, name):
    shutil.copytree(whole, "r", ignore=lambda *_: [name])
    result = cli("report", "r")
    assert result.code == 2 and name in result.err


def test_a_newer_format_is_refused(whole):
    shutil.copytree(whole, "r")
    edit_header("r", lambda header: header.update(format=99, target=7))
    with pytest.raises(jevoss.InputError, match=r"format 99.*Upgrade"):
        Run("r")


def test_a_resume_that_another_has_overtaken_is_refused(whole):
    shutil.copytree(whole, "r")
    slow = Batch([prepare_resume(Run("r"), Settings(target=steady_model()))], Settings())
    jevoss.resume("r", steady_model())
    with pytest.raises(jevoss.InputError, match="has just written"):
        wait_for(slow.send())


@pytest.mark.parametrize("place", ["done", "mine", "mine/items.jsonl", "mine/items.jsonl/r", "x" * 300, "ignored"])
def test_a_new_run_never_goes_where_something_else_is(whole, place):
    shutil.copytree(whole, "done")
    shutil.copytree(whole, "ignored", ignore=lambda *_: [HEADER])
    shutil.copytree(whole, "mine", ignore=lambda _, names: set(names) - {ITEMS})
    model = steady_model()
    with pytest.raises(jevoss.InputError, match=place[:4]):
        jevoss.evaluate(make_items(2), model, run=place)
    assert not model.requests and Path("mine", ITEMS).read_bytes() == (whole / ITEMS).read_bytes()


def test_runs_made_in_one_second_get_a_folder_each():
    assert len({jevoss.evaluate(make_items(1), steady_model())["run"] for _ in range(3)}) == 3
