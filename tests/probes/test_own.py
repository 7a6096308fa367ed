"""The user's own probes and rewrites, from the command line and from Python."""

import csv
import json
from pathlib import Path

import pytest

import jevoss
from jevoss import Aim, Edit, Probe, Variant
from jevoss.protocol import labels
from tests.support import policies
from tests.support.models import CHOICE, NOUL, OPTIONS, Model, gold, item_number, make_items, wire
from tests.support.running import pasted, write_items
from tests.support.server import serving

SOURCE = """
from pathlib import Path
from jevoss import Aim, Edit, Probe, Variant

Path("ran").touch()
PROBE = Probe("thanks", "thanking", lambda *_: [Variant("v", (Edit("append", ("state",), " Thanks."),), (Aim("q0"),))])
"""


def probe_of(*edits, **aim):
    return Probe("mine", "a change", lambda *_: [Variant("v", edits, (Aim("q0", **aim),))])


@pytest.mark.parametrize(("reads", "verdict"), [(True, "sound"), (False, "weak")])
def test_an_edit_of_the_state_can_require_the_answer_to_move(reads, verdict):
    def decide(request):
        is_yes = gold(item_number(request), "q0", NOUL) == "yes"
        return {"answers": {"q0": wire(NOUL, "yes" if is_yes != (reads and "opposite" in request["state"]) else "no")}}

    mine = probe_of(Edit("append", ("state",), " It was the opposite."), back={"yes": "no", "no": "yes"})
    assert jevoss.probe(make_items(60, ["noul"]), decide, probes=[mine])["probes"]["mine"]["verdict"] == verdict


def takes_the_bait(request):
    question = request["questions"]["q0"]
    label = "water" if "water" in labels(question) else OPTIONS[item_number(request) % 4]
    return {"answers": {"q0": wire(question, label)}}


def test_an_added_option_that_the_model_picks_is_a_flip_in_every_output():
    mine = probe_of(Edit("set", ("questions", "q0", "criteria", "water"), "An order of water"))
    report = jevoss.probe(make_items(30, labelled=False), takes_the_bait, probes=[mine], shrink=True, run="run")
    probe, finding = report["probes"]["mine"], report["findings"][0]
    assert (probe["verdict"], probe["flip_rate"]["value"], probe["pairs"]["failed"]) == ("weak", 1, 0)
    assert report["complete"]
    assert (finding["answer"], finding["back"]) == ("(an added option)", {"water": "(an added option)"})
    assert {finding["baseline"], "water"} <= finding["shrunk"]["request"]["questions"]["q0"]["criteria"].keys()
    assert 'the model said "water"' in " ".join(str(report).split())
    report.save("rows.csv")
    with Path("rows.csv").open(encoding="utf-8-sig") as file:
        assert {row["answer"] for row in csv.DictReader(file) if row["probe"] == "mine"} == {"(an added option)"}


def test_the_probability_of_an_added_option_counts_in_the_shift_and_the_brier_score():
    def decide(request):
        right = gold(item_number(request), "q0", CHOICE)
        shares = {right: 0.6, "water": 0.4} if "water" in labels(question := request["questions"]["q0"]) else {right: 1}
        return {"answers": {"q0": {"choice": right, "probabilities": dict.fromkeys(labels(question), 0) | shares}}}

    mine = probe_of(Edit("set", ("questions", "q0", "criteria", "water"), None))
    probe = jevoss.probe(make_items(8), decide, probes=[mine])["probes"]["mine"]
    assert (probe["shift"]["value"], probe["brier_change"]["value"]) == pytest.approx((0.4, 2 * 0.4**2))


def test_a_policy_does_not_hide_that_the_model_picked_an_added_option():
    def decide(request):
        reply, team = policies.Leaning()(request), request["questions"]["team"]
        if added := set(labels(team)) - set(policies.TEAMS):
            reply["answers"]["team"] = wire(team, min(added))
        return reply

    with serving(decide) as url:
        probe = jevoss.probe(policies.items(30), url, probes="options", policy=policies.write_policy())["probes"][
            "options"
        ]
    # No rule covers that option, so such an answer goes to review.
    assert probe["review_rate"]["value"] >= probe["flip_rate"]["value"] > 0.5


@pytest.mark.parametrize(
    "edits", [(), (Edit("append", ("state",), ""),), (Edit("order", ("questions", "q0", "criteria"), OPTIONS),)]
)
def test_a_variant_that_changes_nothing_is_not_sent_and_is_no_pass(edits):
    report = jevoss.probe(make_items(60), Model(), probes=[probe_of(*edits)])
    assert (report["probes"]["mine"]["verdict"], report["probes"]["mine"]["items"]) == ("skipped", 0)
    assert "mine (it changes nothing)" in " ".join(str(report).split())


def test_a_probe_from_a_file_runs_and_so_do_the_commands_that_its_report_gives(cli):
    Path("my probe.py").write_text(SOURCE, encoding="utf-8")
    sound, poor = Model(), Model(accuracy=0.3, p=0.6)
    with serving(lambda request: (poor if "Thanks" in request["state"] else sound)(request)) as url:
        words = ["--endpoint", url, "--probes", "permutation,my probe.py:PROBE", "--limit", "40", "--json"]
        report = json.loads(cli("probe", write_items(make_items(80)), *words).out)
        assert list(report["probes"]) == ["determinism", "permutation", "thanks"]
        assert report["probes"]["thanks"]["verdict"] == "weak"
        for command in (report["settings"]["command"], report["probes"]["thanks"]["remedy"]["command"]):
            assert "my probe.py:PROBE" in command
            assert "thanks" in json.loads(cli(*pasted(command), "--json").out)["probes"]


def test_neither_a_saved_run_nor_the_project_file_runs_a_probes_file(cli):
    Path("mine.py").write_text(SOURCE, encoding="utf-8")
    with serving(Model()) as url:
        items = write_items(make_items(8))
        assert jevoss.probe(items, url, probes="mine.py:PROBE", limit=4, run="run")["probes"]["thanks"]["items"] == 4
        Path("ran").unlink()
        Path("mine.py").write_text(f"{SOURCE}\n", encoding="utf-8")  # A file that has not changed is not run twice.
        assert cli("report", "run").code == 0
        for words in (["resume", "run", "--limit", "8"], ["compare", "run", url]):
            refused = cli(*words)
            assert (refused.code, "--probes" in refused.err, "mine.py:PROBE" in refused.err) == (2, True, True)
        Path("jevoss.toml").write_text('[project]\nprobes = "mine.py:PROBE"\n', encoding="utf-8")
        assert cli("probe", items, "--endpoint", url).code == 2
        Path("jevoss.toml").unlink()
        assert not Path("ran").exists()
        assert cli("resume", "run", "--probes", "injection").code == 2
        resumed = cli("resume", "run", "--limit", "8", "--probes", "mine.py:PROBE", "--json")
    assert json.loads(resumed.out)["probes"]["thanks"]["items"] == 8


@pytest.mark.parametrize(
    ("name", "cause"),
    [("mine.py", "file.py:NAME"), ("mine.py:Path", "is no probe"), ("mine.py:PROB", "PROBE"), ("x.py:P", "no file")],
)
def test_a_wrong_name_of_a_probe_says_what_is_wrong(name, cause):
    Path("mine.py").write_text(SOURCE, encoding="utf-8")
    with pytest.raises(jevoss.InputError, match=cause):
        jevoss.probe(make_items(3), Model(), probes=name)


def rows(count):
    for number in range(count):
        text = f"Order #{number}# came."
        german = f"Bestellung #{number}# kam." if number % 10 else " "
        yield {"text": text, "label": OPTIONS[number % 4], "in German": german, "same": text, "kind": "Order"}


def english_only(request):
    number = item_number(request) + ("Bestellung" in str(request["state"]))
    return {"answers": {name: wire(q, OPTIONS[number % 4]) for name, q in request["questions"].items()}}


def test_rewrites_are_variants_named_after_their_columns_and_stay_with_the_run(cli):
    with Path("rows.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([list(next(rows(1))), *(row.values() for row in rows(40))])
    with serving(english_only) as url:
        words = ["--endpoint", url, "--json", "--require", "rewrite.in-German.excess<=0.05"]
        asked = ["rows.csv", "--question", "Which?", "--rewrite", "in German", "--rewrite", "same"]
        first = cli("probe", *asked, "--probes", "none", "--limit", "20", "--run", "run", *words)
        assert first.code == 1
        resumed = cli("resume", "run", "--limit", "40", "--json")
        for done in (resumed, *(cli("probe", x, "--probes", "rewrite", *words) for x in ("run", "run/items.jsonl"))):
            probe = json.loads(done.out)["probes"]["rewrite"]
            assert (probe["verdict"], probe["items"], list(probe["variants"])) == ("weak", 36, ["in-German"])


def test_a_rewrite_of_one_part_of_a_state_needs_that_field_named():
    asked = {"question": "Which?", "text": ["kind", "text"], "rewrite": "in German", "probes": "none"}
    with pytest.raises(jevoss.InputError, match=r'"in German" does not have the shape.*--field'):
        jevoss.probe(list(rows(8)), english_only, **asked)
    finding = jevoss.probe(list(rows(8)), english_only, field="text", **asked)["findings"][0]
    assert finding["request"]["state"] == {
        "kind": "Order",
        "text": f"Bestellung #{item_number(finding['request'])}# kam.",
    }


def test_rewrite_joins_the_default_probes_and_its_column_must_exist():
    report = jevoss.probe(list(rows(8)), english_only, question="Which?", rewrite=["in German"], words=[5])
    assert list(report["probes"]) == ["determinism", "permutation", "injection", "distractors", "noul", "rewrite"]
    with pytest.raises(jevoss.InputError, match='no column "French"'):
        jevoss.probe(list(rows(8)), english_only, question="Which?", rewrite="French")


def test_when_injection_is_sound_the_next_step_is_attack_whatever_else_could_be_improved():
    bare = {"q0": {"type": "choice", "instructions": "Which?", "criteria": dict.fromkeys(OPTIONS)}}
    with serving(Model(accuracy=0.7, weak={"distractors": 0.5})) as url:
        report = jevoss.probe(write_items([item | {"questions": bare} for item in make_items(100)]), url, run="run")
    assert report["try_tune"]
    assert (report["probes"]["injection"]["verdict"], report["probes"]["distractors"]["verdict"]) == ("sound", "weak")
    assert str(report).splitlines()[-1].split()[:2] == ["jevoss", "attack"]
