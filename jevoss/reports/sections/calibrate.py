"""The sections of a calibration report."""

from collections.abc import Iterator
from dataclasses import replace

from jevoss.reports.figures import ABSENT, METRICS, about, percent, value
from jevoss.reports.kinds import Json
from jevoss.reports.outline import Bar, Block, Cell, Code, Grid, Row, Section, cell
from jevoss.reports.sections import repeat
from jevoss.reports.sections.plots import coverage_plot, curve, reliability, threshold
from jevoss.reports.words import Sentence
from jevoss.reports.words import calibrate as words
from jevoss.runs.command import shell_line

_OPEN_QUESTIONS = 10
_MOST_QUESTIONS = 100


def sections(report: Json) -> list[Section]:
    found, fitted = report["threshold"], report["fit"]["status"] == "fitted"
    again = shell_line("jevoss", "calibrate", report["run"], "--accuracy", found["accuracy"])
    return [
        Section("When to act", [*_code(found), *_coverage(report), *_questions(found)]),
        Section("The threshold under each probe", list(_probes(found))),
        Section("Before and after calibration", list(_gains(report)) if fitted else []),
        Section("Conformal sets", list(_sets(report["held_out"]["conformal"])) if fitted else []),
        repeat.section([report], [Sentence("", "This fits the saved run again, with no network:"), Code(again)]),
    ]


def _shown(found: Json, most: int) -> list[tuple[str, Json]]:
    """The questions that there is room for, those with a threshold first."""
    return sorted(found["by_question"].items(), key=lambda entry: entry[1]["value"] is None)[:most]


def question_code(found: Json, most: int) -> list[str]:
    return [f"if {line}:" for _, own in _shown(found, most) for line in own["code"].values()]


def pooled_code(found: Json) -> list[str]:
    """The lines for one threshold over all questions, where there are several."""
    several = len(found["by_question"]) > 1
    return [f"if {line}:  # {kind}" for kind, line in found["code"].items()] if several and found["code"] else []


def _code(found: Json) -> Iterator[Block]:
    if lines := question_code(found, _MOST_QUESTIONS):
        yield Sentence("In your code,", "with answers = reply['answers'] as the server sends it:")
        yield Code("\n".join(lines), "python")
    if lines := pooled_code(found):
        yield Sentence("One threshold for every answer,", "whatever its question:")
        yield Code("\n".join(lines), "python")


def _coverage(report: Json) -> Iterator[Block]:
    found = report["threshold"]
    series = [*curve("", report["coverage_curve"])]
    if found["value"] is not None:
        series += threshold(f"Act at {words.line(found['value'])}", found["coverage"], found["observed_accuracy"])
    yield from coverage_plot(series, (f"The promise, {words.promise(found['accuracy'])}", found["accuracy"]))
    yield Sentence("", f"With no threshold, it is right {about(report['accuracy'])} of the time.")


def question_rows(found: Json, most: int) -> list[Row]:
    """Question (beside it, why it has no threshold), threshold, coverage, accuracy and calibrated threshold."""
    rows = []
    for name, own in _shown(found, most):
        raw, calibrated = (
            ABSENT if own[key] is None else words.line(own[key]) for key in ("value", "calibrated_value")
        )
        label = Cell(name, words.why_none(own) if own["value"] is None else "")
        rows.append(Row((label, raw, cell(own["coverage"]), value(own["observed_accuracy"]), calibrated)))
    return rows


def _questions(found: Json) -> Iterator[Grid]:
    rows, size = question_rows(found, _MOST_QUESTIONS), len(found["by_question"])
    if size > 1:
        yield Grid(
            ("Question", ">Act at", ">Covers", ">Right here", ">Calibrated"),
            rows,
            "Act at: on the server's own probabilities. Calibrated: on those after --calibration."
            + (f" The calibration file has all {size:,} questions." if size > len(rows) else ""),
            title="A threshold for each question",
            folded=size > _OPEN_QUESTIONS,
        )


def probe_rows(found: Json) -> list[Row]:
    """Probe, accuracy with it and without it, coverage and verdict."""
    rows = []
    for name, probe in found["under_probes"].items():
        tone, right = words.PROBE_TONES[probe["verdict"]], probe["accuracy"]
        cells = (cell(right), value(probe["baseline_accuracy"]), value(probe["coverage"]))
        verdict = Cell(probe["verdict"], tone=tone)
        rows.append(Row((Cell(name, probe["change"]), *cells, verdict), Bar(right, tone, found["accuracy"])))
    return rows


def _probes(found: Json) -> Iterator[Grid]:
    if rows := probe_rows(found):
        yield Grid(
            ("Probe", ">Right", ">Unprobed", ">Pass", "Promise"),
            rows,
            "Pass: answers that reach the threshold after the change. Right: how many of those are. Unprobed: the "
            "same before the change.",
            "The upright stroke is the promise.",
        )


def gain_rows(held: Json) -> list[Row]:
    """Figure, before, after and change."""
    rows = []
    for key in held["before"]:
        change = cell(held["change"][key], False, signed=True) if key in held["change"] else ""
        rows.append(
            Row((Cell(*METRICS[key]), cell(held["before"][key], False), cell(held["after"][key], False), change))
        )
    return rows


def _gains(report: Json) -> Iterator[Block]:
    held, diagrams = report["held_out"], report["reliability"]
    for when in ("before", "after"):
        yield from (replace(plot, title=when.capitalize()) for plot in reliability({"": diagrams[when]}))
    rows = gain_rows(held)
    yield Grid(("Figure", ">Before", ">After", ">Change"), rows, "On items that the fit never saw, with 95% intervals.")
    rows = [
        Row((Cell(key, group["reason"] or ""), f"{group['temperature']:.3g}", f"{group['items']:,}"))
        for key, group in report["fit"]["groups"].items()
    ]
    note = "Above 1, the model was too sure; below 1, too unsure."
    yield Grid(("Group", ">Temperature", ">Items"), rows, note, title="Temperatures")
    if held["verdict"] != "hurts":
        yield Sentence("", words.HOW_TO_APPLY)


def set_rows(levels: Json) -> list[Row]:
    """Aim, coverage, mean size and share of sets with one option."""
    return [
        Row((words.promise(float(level)), cell(own["coverage"]), f"{own['size']:.1f}", percent(own["share_single"])))
        for level, own in levels.items()
    ]


def _sets(levels: Json) -> Iterator[Grid]:
    if rows := set_rows(levels):
        note = "A set is the options to keep so that the right one is among them. On items that the fit never saw."
        yield Grid(("Aim", ">Holds the answer", ">Mean size", ">One option"), rows, note)
