"""A calibration report in 80 columns: sentences, the code to use, then the figures behind them."""

from collections.abc import Iterator

from rich.console import RenderableType

from jevoss.errors import brief
from jevoss.reports.figures import about, count
from jevoss.reports.kinds import Json
from jevoss.reports.sections import calibrate as sections
from jevoss.reports.terminal import screen
from jevoss.reports.terminal.screen import safe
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
    yield from _probes(found)
    notes = f"Right {about(report['accuracy'])} of the time in all. {provenance(report)}"
    if report["fit"]["status"] == "fitted":
        yield from _temperatures(report["fit"]["groups"])
        yield from _gains(report["held_out"])
        yield from _sets(report["held_out"]["conformal"])
        if report["held_out"]["verdict"] != "hurts":
            notes += f" {words.HOW_TO_APPLY}"
    yield from ("", safe(notes, "dim"))


def _questions(found: Json) -> Iterator[RenderableType]:
    questions = found["by_question"].values()
    if len(questions) < 2 or (len(questions) > _MOST_ROWS and all(own["value"] is None for own in questions)):
        return
    grid = screen.table("Question", ">Act at", ">Covers", ">Calibrated", "")
    for row in sections.question_rows(found, _MOST_ROWS):
        name, raw, covers, right, calibrated = row.as_cells()
        note = safe(name.aside or f"{right.text} right here", "dim")
        grid.add_row(safe(brief(name.text, 20)), raw.text, covers.text, calibrated.text, note)
    yield from ("", grid)
    if (rest := len(found["by_question"]) - _MOST_ROWS) > 0:
        yield safe(f"The file has {count(rest, 'more question')}.", "dim")


def _code(found: Json) -> Iterator[RenderableType]:
    if lines := sections.question_code(found, _MOST_ROWS):
        yield from ("", safe("In your code, with answers = reply['answers'] as the server sends it", "bold"))
        yield from map(screen.command, lines)
    if pooled := sections.pooled_code(found):
        lead = "Or one threshold for" if lines else "In your code, for"
        yield from ("", safe(f"{lead} each answer in reply['answers'].values()", "bold"))
        yield from map(screen.command, pooled)


def _probes(found: Json) -> Iterator[RenderableType]:
    grid = screen.table("At the threshold", ">Pass", ">Right", ">95% interval", ">Unprobed", "Promise")
    for row in sections.probe_rows(found):
        name, right, unprobed, passed, mark = row.as_cells()
        cells = (passed.text, right.text, right.aside, unprobed.text)
        grid.add_row(safe(brief(name.text, 16)), *cells, screen.verdict(mark))
    if grid.rows:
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
    for row in sections.gain_rows(held):
        name, before, after, change = row.as_cells()
        grid.add_row(name.text, before.text, after.text, change.text, change.aside)
    yield from ("", grid)


def _sets(levels: Json) -> Iterator[RenderableType]:
    grid = screen.table("Conformal set", ">Holds the answer", ">95% interval", ">Mean size", ">One option")
    for row in sections.set_rows(levels):
        aim, holds, size, single = row.as_cells()
        grid.add_row(f"for {aim.text}", holds.text, holds.aside, size.text, single.text)
    if levels:
        yield from ("", grid, safe("A conformal set is a shortlist of options, in place of one answer.", "dim"))
