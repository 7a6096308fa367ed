"""A help desk's export, and the mistakes of a first afternoon."""

import json
import shlex
from pathlib import Path

import pytest

import jevoss
from jevoss.report import terminal
from tests.support.models import first_option
from tests.support.server import serving

QUESTION = "Which team?"
COLUMNS = {"question": QUESTION, "text": "Description", "label": "Assigned Team", "id": "Ticket ID"}
FLAGS = [word for name, value in COLUMNS.items() for word in (f"--{name}", value)]


def export(*last):
    rows = [f"{100 + n};Ticket number {n};{('Billing', 'Technical')[n % 2]}" for n in range(20)]
    lines = ["Tickets;;", "Ticket ID;Description;Assigned Team", *rows, ";;", *last]
    Path("export.csv").write_text("\n".join(lines), encoding="utf-8")
    return "export.csv"


@pytest.fixture
def url():
    with serving(first_option) as url:
        yield url


@pytest.mark.parametrize("last", ["Total;20;", "TOTAL:;;20", "Grand total;1.234,5;100%"])
def test_a_last_row_of_totals_is_left_out_with_a_warning(last):
    report = jevoss.evaluate(export(last), first_option, **COLUMNS)
    assert report["suite"]["decisions"] == 20
    assert "export.csv, line 24: this row holds totals, and is left out." in report["warnings"]


@pytest.mark.parametrize("last", [["Total;My total is wrong;Billing"], ["Total;20;", "200;Hello;Billing"]])
def test_other_rows_that_start_with_total_are_kept(last):
    report = jevoss.evaluate(export(*last), first_option, **COLUMNS)
    assert report["suite"]["decisions"] == 20 + len(last)
    assert not any("totals" in warning for warning in report["warnings"])


def test_the_id_column_names_findings_and_survives_in_commands_and_resume(cli, url):
    cli("probe", export(), *FLAGS, "--endpoint", url, "--probes", "permutation", "--limit", 5, "--run", "run")
    report = json.loads(cli("resume", "run", "--limit", 20, "--json").out)
    assert {finding["item"] for finding in report["findings"]} == {str(100 + n) for n in range(20)}
    assert "--id 'Ticket ID'" in report["settings"]["command"]


def test_a_command_is_broken_only_outside_quotes():
    words = ["jevoss", "probe", "a b.csv", "--question", 'Is it "x" --or Sam\'s --y ' * 2, *FLAGS[2:], "--seed", "1"]
    lines = terminal._code(shlex.join(words)).plain.split(" \\\n")
    assert len(lines) > 1
    assert shlex.split(" ".join(lines)) == words
    assert all(len(line) <= 78 or "--question" in line for line in lines)


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["probe", "export.csv", "--label", "Assigned", "Team", "--endpoint", "URL"], "Put quotes around"),
        (["probe", "URL", "--endpoint", "URL"], "Name a server with --endpoint"),
        (["report", "export.csv"], "it is a file"),
        (["report", "jevoss-runs"], "The newest in jevoss-runs is RUN"),
        (["compare", "export.csv", "URL", "URL"], "put --suite before it"),
        (["ask", "I was charged twice.", "--endpoint", "URL"], "neither a file nor JSON"),
        (["report", "RUN", "--require", "permutation<=0.1"], '"permutation.excess"'),
        (["report", "RUN", "--require", "injection.excess<=0.1"], "Add injection to --probes"),
    ],
)
def test_a_mistake_is_answered_with_what_to_do(cli, url, words, advice):
    run = jevoss.probe(export(), first_option, probes=["permutation"], limit=2, **COLUMNS)["run"]
    done = cli(*({"URL": url, "RUN": run}.get(word, word) for word in words))
    assert done.code == 2
    assert advice.replace("RUN", run) in done.err


def test_the_request_that_ask_offers_works(cli, url):
    example = cli("ask", "I was charged twice", "--endpoint", url).err.splitlines()[-1]
    assert cli("ask", example, "--endpoint", url).code == 0


def test_a_dry_run_tells_targets_on_one_host_apart(cli, url):
    done = cli("compare", f"old={url}", f"new={url}", "--suite", "starter", "--dry-run")
    assert [line.split()[0] for line in done.out.splitlines()[:2]] == ["old", "new"]


def test_require_takes_a_list_of_gates():
    with pytest.raises(AssertionError, match=r"accuracy>=0\.9 failed"):
        jevoss.evaluate(export(), first_option, **COLUMNS).require(["accuracy>=0.1", "accuracy>=0.9"])
