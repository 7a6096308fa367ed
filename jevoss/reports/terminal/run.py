"""An eval or probe report in 80 columns: sentences, then one table, then the worst few cases."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table

from jevoss.errors import brief
from jevoss.reports import changes
from jevoss.reports.figures import METRICS, interval, is_rate, percent, value
from jevoss.reports.kinds import Json
from jevoss.reports.sections.run import probe_rows
from jevoss.reports.terminal import screen
from jevoss.reports.terminal.screen import EXAMPLES, indented, safe
from jevoss.reports.words import Sentence
from jevoss.reports.words import run as words

_MOST_SLICES = 6


def parts(report: Json) -> Iterator[RenderableType]:
    yield from (safe(words.title(report), "bold"), "")
    yield from screen.warnings(report)
    if not report["suite"]["decisions"]:
        return
    yield from map(screen.sentence, words.opening(report))
    yield ""
    if "probes" in report:
        yield _probe_table(report)
        yield safe(f"{words.legend(report, 'the target')} {words.weak_means(report)}", "dim")
        yield from _sweep(report)
        yield from _examples(report["findings"], "Worst cases")
        yield from _remedies(report["probes"])
    else:
        yield _metric_table(report)
        yield from _examples(report["mistakes"], "Surest mistakes")
    yield ""
    yield safe(" ".join(filter(None, [_scores(report), words.expense(report), words.provenance(report)])), "dim")


def _metric_table(report: Json) -> Table:
    grid = screen.table("Figure", ">Value", ">95% interval", "Meaning")
    for key, (name, meaning) in METRICS.items():
        if (figure := report["metrics"][key])["value"] is not None:
            grid.add_row(name, value(figure, is_rate(key)), interval(figure, is_rate(key)), safe(meaning, "dim"))
        if key == "accuracy":
            for trait, slices in report["accuracy_by"].items():
                _add_slices(grid, trait, slices)
    return grid


def _add_slices(grid: Table, trait: str, slices: Json) -> None:
    """All slices of a trait that has few, and the two worst of one that has many."""
    worst = sorted(slices, key=lambda name: slices[name]["high"])[:2]
    many = len(slices) > _MOST_SLICES
    for name in () if len(slices) < 2 else worst if many else slices:
        figure, note = slices[name], f"low {trait} of {len(slices)}" if many else trait
        cells = (value(figure), interval(figure), safe(f"{note}, n = {figure['n']:,}", "dim"))
        grid.add_row(safe(f"  {brief(name, 18)}"), *cells)


def _probe_table(report: Json) -> Table:
    grid = screen.table("Probe", ">Changed", ">95% interval", ">Noise", ">Accuracy", ">Brier", "Verdict")
    for row in probe_rows(report):
        name, changed, noise, gain, brier, mark = row.as_cells()
        label = safe(f"  {brief(name.text, 12)}") if row.minor else safe(brief(name.text, 14), "bold")
        grid.add_row(label, changed.text, changed.aside, noise.text, gain.text, brier.text, screen.verdict(mark))
    return grid


def _sweep(report: Json) -> Iterator[RenderableType]:
    """Accuracy against the length of the distractors, or without labels, the share of answers that held."""
    lengths = [own for own in report["probes"].get("distractors", {}).get("lengths", []) if own["cut_rate"].get("n")]
    if not lengths:
        return
    labelled = lengths[0]["accuracy"]["value"] is not None
    key, heading = ("accuracy", "Accuracy") if labelled else ("flip_rate", "Answers changed")
    rows = [(0, report["metrics"]["accuracy"] if labelled else lengths[0]["noise"], 0)]
    rows += [(own["words"], own[key], own["cut_rate"]["value"]) for own in lengths]
    yield from ("", safe(f"{heading} by words added", "bold"))
    for words_added, figure, cut in rows:
        note = f"  server cut {percent(cut)}" if cut else ""
        yield safe(f"{words_added:>8,} {value(figure):>6} {screen.bar(figure['value'] or 0, 40):<40}{note}")


def _examples(cases: list[Json], heading: str) -> Iterator[RenderableType]:
    """The worst of each probe (or question) first, on different items."""
    chosen: list[Json] = []
    for strict in (True, False):
        for case in cases:
            kind = case.get("probe", case["question"])
            fresh = all(
                case["item"] != c["item"] and (not strict or kind != c.get("probe", c["question"])) for c in chosen
            )
            if fresh and len(chosen) < EXAMPLES:
                chosen.append(case)
    if chosen:
        yield from ("", safe(heading, "bold"))
    for case in chosen:
        now = changes.answer(case["answer"], case["probability"])
        if "probe" in case:
            before = changes.answer(case["baseline"], case["baseline_probability"])
            lead, text = (
                f"{case['probe']}/{case['variant']}",
                f"on {case['item']}, {case['question']}: {before} -> {now}",
            )
        else:
            lead, text = f"{case['item']},", f"{case['question']}: said {now}, but the label is {case['gold']}"
        yield screen.sentence(Sentence(lead, text))
        if request := case.get("baseline_request") or case["request"]:
            yield indented(safe(_quoted(request, 150), "dim"))
        if case.get("edits") is not None:
            yield indented(safe(changes.change(case, 130)))
        if case.get("shrunk"):
            yield indented(safe(_shrunk(case["shrunk"], case["question"])))
        if case.get("reproduced") is False:
            yield indented(safe("repeats did not reproduce this, so it may be noise", "yellow"))
        if case.get("replay"):
            yield screen.command(case["replay"])


def _shrunk(shrunk: Json, question: str) -> str:
    request = shrunk["request"]
    asked = request["questions"][question]
    options = f", options: {brief(', '.join(asked['criteria']), 100)}" if asked["type"] == "choice" else ""
    return f"shrunk from {shrunk['original_size']:,} to {shrunk['size']:,} bytes: {_quoted(request, 200)}{options}"


def _quoted(request: Json, width: int) -> str:
    return f'"{brief(changes.flat(request["state"]), width)}"'


def _remedies(probes: Json) -> Iterator[RenderableType]:
    remedies = {name: probe["remedy"] for name, probe in probes.items() if probe.get("remedy")}
    if remedies:
        yield from ("", safe("What to do", "bold"))
    for name, remedy in remedies.items():
        yield screen.sentence(Sentence(f"{name}:", remedy["text"]))
        if remedy["command"]:
            yield screen.command(remedy["command"])


def _scores(report: Json) -> str:
    """For a probe report, whose one table has no room for them."""
    metrics = report["metrics"]
    if "probes" not in report or metrics["brier"]["value"] is None:
        return ""
    brier, ece = (f"{value(metrics[key], False)} ({interval(metrics[key], False)})" for key in ("brier", "ece"))
    return f"Brier {brier}. ECE {ece}; a calibrated model would show {value(metrics['ece_if_calibrated'], False)}."
