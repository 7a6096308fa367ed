"""A calibration report in 80 columns: sentences, the code to use, then the figures behind them."""

from collections.abc import Iterator

from rich.console import RenderableType

from jevoss.errors import brief
from jevoss.reports.figures import ABSENT, METRICS, about, count, interval, percent, value
from jevoss.reports.kinds import Json
from jevoss.reports.terminal import screen
from jevoss.reports.terminal.screen import STYLES, safe
from jevoss.reports.words import calibrate as words
from jevoss.reports.words.run import provenance

_MOST_ROWS = 10


def parts(report: Json) -> Iterator[RenderableType]:
    yield from (safe(words.title(report), "bold"), "")
    yield from screen.warnings(report)
    yield from map(screen.sentence, words.opening(report))
    found = report["threshold"]
    yield from _questions(found)
    yield from _code(found)
    yield from _probes(found["under_probes"])
    notes = f"Right {about(report['accuracy'])} of the time in all. {provenance(report)}"
    if report["fit"]["status"] == "fitted":
        yield from _temperatures(report["fit"]["groups"])
        yield from _gains(report["held_out"])
        yield from _sets(report["held_out"]["conformal"])
        if report["held_out"]["verdict"] != "hurts":
            notes += f" Apply the file with --calibration FILE in eval, probe, ask or serve. {words.JEVALT}"
    yield from ("", safe(notes, "dim"))


def _shown(found: Json) -> list[tuple[str, Json]]:
    """The questions that fit on a screen, those with a threshold first."""
    return sorted(found["by_question"].items(), key=lambda entry: entry[1]["value"] is None)[:_MOST_ROWS]


def _questions(found: Json) -> Iterator[RenderableType]:
    questions = found["by_question"].values()
    if len(questions) < 2 or (len(questions) > _MOST_ROWS and all(own["value"] is None for own in questions)):
        return
    grid = screen.table("Question", ">Act at", ">Covers", ">Calibrated", "")
    for name, own in _shown(found):
        raw, calibrated = (
            ABSENT if own[key] is None else words.line(own[key]) for key in ("value", "calibrated_value")
        )
        note = words.why_none(own) if own["value"] is None else f"{value(own['observed_accuracy'])} right here"
        grid.add_row(safe(brief(name, 20)), raw, value(own["coverage"]), calibrated, safe(note, "dim"))
    yield from ("", grid)
    if (rest := len(found["by_question"]) - _MOST_ROWS) > 0:
        yield safe(f"The file has {count(rest, 'more question')}.", "dim")


def _code(found: Json) -> Iterator[RenderableType]:
    lines = [line for _, own in _shown(found) for line in own["code"].values()]
    heading = "In your code, with answers = reply['answers'] as the server sends it"
    if lines:
        yield from ("", safe(heading, "bold"))
        yield from (screen.command(f"if {line}:") for line in lines)
    if found["code"] and len(found["by_question"]) > 1:
        lead = "Or one threshold for" if lines else "In your code, for"
        yield from ("", safe(f"{lead} each answer in reply['answers'].values()", "bold"))
        yield from (screen.command(f"if {line}:  # {kind}") for kind, line in found["code"].items())


def _probes(probes: Json) -> Iterator[RenderableType]:
    grid = screen.table("At the threshold", ">Pass", ">Right", ">95% interval", ">Unprobed", "Promise")
    for name, probe in probes.items():
        right, verdict = probe["accuracy"], safe(probe["verdict"], STYLES[words.PROBE_TONES[probe["verdict"]]])
        cells = (value(probe["coverage"]), value(right), interval(right), value(probe["baseline_accuracy"]))
        grid.add_row(safe(brief(name, 16)), *cells, verdict)
    if probes:
        yield from ("", grid)


def _temperatures(groups: Json) -> Iterator[RenderableType]:
    grid = screen.table("Group", ">Temperature", ">Items", "")
    for key, group in list(groups.items())[1:] if len(groups) == 2 else groups.items():
        heat = group["temperature"]
        effect = "little change" if 0.8 <= heat <= 1.25 else "was too sure" if heat > 1 else "was too unsure"
        note = {"fitted": effect, "borrowed": group["reason"], "failed": "failed"}[group["status"]]
        grid.add_row(safe(brief(key, 20)), f"{heat:.3g}", f"{group['items']:,}", safe(note, "dim"))
    yield from ("", grid)


def _gains(held: Json) -> Iterator[RenderableType]:
    grid = screen.table("On unseen items", ">Before", ">After", ">Change", ">95% interval")
    for key in held["before"]:
        change = held["change"].get(key)
        cells = (value(change, False, True), interval(change, False, True)) if change else ()
        grid.add_row(METRICS[key][0], value(held["before"][key], False), value(held["after"][key], False), *cells)
    yield from ("", grid)


def _sets(levels: Json) -> Iterator[RenderableType]:
    grid = screen.table("Conformal set", ">Holds the answer", ">95% interval", ">Mean size", ">One option")
    for level, own in levels.items():
        cells = (value(own["coverage"]), interval(own["coverage"]), f"{own['size']:.1f}", percent(own["share_single"]))
        grid.add_row(f"for {words.promise(float(level))}", *cells)
    if levels:
        yield from ("", grid)
