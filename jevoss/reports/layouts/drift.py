"""The report of `drift`: the verdict, the changes, their course over time, and the next step."""

from collections.abc import Iterator, Sequence
from math import ceil

from jevoss.reports.blocks import (
    Cell,
    Column,
    Document,
    Form,
    NextStep,
    Note,
    Plot,
    Row,
    Section,
    Sentence,
    Series,
    Table,
)
from jevoss.reports.figures import ABSENT, exact_percent, interval, listed, number
from jevoss.reports.layouts.common import error_bar, main_number, numbers
from jevoss.reports.layouts.plots import point
from jevoss.results.drift import LENGTHS, Change, DriftResult, Span, Trend, What, Window
from jevoss.results.estimate import Figure

_NAMES: dict[What, str] = {
    "model": "model",
    "questions": "asked",
    "wording": "wording",
    "wording length": "length of question",
    "failures": "failures",
    "answers": "answer",
    "mix": "mix of answers",
    "same requests": "same request, other answer",
    "no probability": "no probability",
    "acted": "acted on",
    "acted answers": "among those acted on, answer",
    "confidence": "confidence",
    "confidence spread": "spread of confidence",
    "length": "length of text",
    "length spread": "spread of lengths",
}
_SUBJECTS: dict[What, str] = {
    "model": "The share of the model {label}",
    "questions": "The share of calls that ask {question}",
    "wording": "The share of one wording{of}",
    "wording length": "The typical length of the question {question}",
    "failures": "The share of failures{of}",
    "answers": "The share of the answer {label}{of}",
    "same requests": "The share of repeated requests with another answer{of}",
    "no probability": "The share of answers without a probability{of}",
    "acted": "The share of answers that are acted on{of}",
    "acted answers": "Among the answers that are acted on{of}, the share of {label}",
    "confidence": "Mean confidence{of}",
    "confidence spread": "The spread of confidence{of}",
    "length": "The typical length of a text",
    "length spread": "The spread of the texts' lengths",
}
_CAUSES = {
    "model": "The evidence points to the model.",
    "traffic": "The evidence points to the traffic.",
    "both": "The evidence points to both the model and the traffic.",
    "unknown": "The cause may be the model or the traffic.",
}
_MOST_SENTENCES, _MOST_ROWS, _MOST_PERIODS = 3, 12, 14


def lay_out(result: DriftResult) -> Document:
    settings = result.settings
    title = f"{settings.sources[0]} by {settings.every}" if settings.every else " to ".join(settings.sources)
    latest = f"The last {settings.every} against the earlier ones" if settings.every else "All figures"
    sections = [
        Section("Changes", [*_changes(result, result.changes, "Change")]),
        Section(
            "Changes in too few groups to count as drift",
            [*_changes(result, result.unconfirmed_changes, "Unconfirmed")],
        ),
        Section("Changes too small to count as drift", [*_changes(result, result.small_changes, "Small change")]),
        Section("Over time", [*_plot(result), _windows(result)]),
        Section(latest, [*_changes(result, result.measures, "Figure")], only="full"),
        Section("Method", [Note(_method(result))], only="full"),
    ]
    return Document("drift", f"Drift: {title}", [*_summary(result)], sections, next_step=_next_step(result))


def _summary(result: DriftResult) -> Iterator[Sentence]:
    if result.cause:
        # One change of each kind says more than three of one kind.
        kinds = [
            next(c for c in result.changes if c.what == what) for what in dict.fromkeys(c.what for c in result.changes)
        ]
        told = " ".join(_told(result, change) for change in kinds[:_MOST_SENTENCES])
        more = len(result.changes) - len(kinds[:_MOST_SENTENCES])
        yield Sentence("Drifted.", f"{told} The table has {more:,} more." if more else told, "bad")
        evidence = " ".join(map(str, result.cause.evidence)) or "The calls do not show which."
        if not result.cause.settled and (other := {"model": "traffic", "traffic": "model"}.get(result.cause.points_to)):
            evidence += f" The {other} may have changed too."
        yield Sentence(_CAUSES[result.cause.points_to], evidence)
        return
    if not result.enough_data:
        yield Sentence("Too little data to tell.", _missed(result), "unsure")
    else:
        doubt = result.warnings or result.unconfirmed_changes or result.small_changes
        yield Sentence("No change shown.", _missed(result), "unsure" if doubt else "plain")
    if result.unconfirmed_changes:
        yield Sentence("In too few groups to count as drift:", _told(result, result.unconfirmed_changes[0]), "unsure")
    if rare := _rare(result):
        yield Sentence("Too small to count as drift, but it may matter:", _told(result, rare), "unsure")
    elif result.small_changes:
        yield Sentence("Real, but too small to count as drift:", _told(result, result.small_changes[0]), "unsure")


def _rare(result: DriftResult) -> Change | None:
    return next((change for change in result.small_changes if change.doubled_or_halved), None)


def _missed(result: DriftResult) -> str:
    sizes, every = result.detectable, result.settings.every
    if sizes.share is None:
        return "A change of any size could have been missed."
    text = f"{'For the other questions, a' if result.has_thin_questions else 'A'} {'lasting ' * bool(every)}change"
    text += f" of up to {_points(sizes.share)} in an answer's share could have been missed."
    if every and sizes.latest != sizes.share:
        text += f" In the last {every} alone, so could a change of {_points(sizes.latest)}."
    if sizes.mix is None or sizes.mix > 1.25 * sizes.share:
        text += f" So could small changes in many answers that add up to {_points(sizes.mix)}."
    return text


def _points(share: float | None) -> str:
    return "any size" if share is None else f"{ceil(round(share * 100, 6))} points"


def _quoted(name: str | None) -> str:
    return "all rare ones together" if name is None else f'"{name}"'


def _told(result: DriftResult, change: Change) -> str:
    several = len(result.detectable_by_question) > 1
    of = f" for {_quoted(change.question)}" if several and change.question is not None else ""
    when = (
        f" {_when(result, change)}" if change.span else ""
    ) + " outside the large groups" * change.without_large_groups
    if change.what == "mix":
        towards = f", towards {listed([*map(_quoted, change.rose)])}" if change.rose else ""
        return f"The mix of answers{of} moved by {change.estimate.value * 100:.1f} points{when}{towards}."
    subject = _SUBJECTS[change.what].format(label=_quoted(change.label), question=_quoted(change.question), of=of)
    before, after = (_level(change.what, value) for value in (change.before, change.after))
    unit = " characters" if change.what in ("length", "wording length") else ""
    return f"{subject} {'rose' if change.estimate.value > 0 else 'fell'} from {before} to {after}{unit}{when}."


def _when(result: DriftResult, change: Change) -> str:
    assert change.span
    every, first, last = result.settings.every, change.span.period, change.span.until
    of = {"week": "the week of ", "hour": "the hour from "}.get(str(every), "")
    if first == last:
        return f"{'on' if every == 'day' else 'in'} {of}{first}"
    return f"from {of}{first} to {of}{last}" if change.span.has_passed else f"since {first}"


def _level(what: What, value: float | None) -> str:
    if value is None:
        return ABSENT
    return f"{value:.2f}x" if what == "length spread" else f"{value:,.0f}" if what in LENGTHS else number(value)


def _name(result: DriftResult, figure: Change | Trend) -> str:
    name = _NAMES[figure.what]
    if figure.what in ("answers", "acted answers", "model"):
        name = f"{name} {_quoted(figure.label)}" if figure.label is not None else f"{name} (all rare ones)"
    if figure.question is not None and (len(result.detectable_by_question) > 1 or figure.what == "questions"):
        return f"{figure.question}: {name}"
    return name


def _changes(result: DriftResult, changes: Sequence[Change], heading: str) -> Iterator[Table]:
    timed = result.settings.every is not None and changes is not result.measures
    rows = []
    for at, change in enumerate(changes):
        figure, unit = change.estimate, "%" * (change.what in LENGTHS)
        name = _name(result, change) + " †" * change.without_large_groups
        cells: list[Cell | str] = [
            Cell(name, change.wording or ""),
            *(_level(change.what, value) for value in (change.before, change.after)),
            Cell(number(figure.value, signed=True) + unit, interval(figure, signed=True) + unit),
        ]
        if timed and (span := change.span):
            cells.append(Cell(span.period, f"until {span.until}, against {_baseline(span)}"))
        only: Form | None = "full" if at >= _MOST_ROWS else None
        rows.append(Row(cells, None if unit else error_bar(figure), only=only))
    notes = [Note(f"To see {len(rows) - _MOST_ROWS:,} more, add --out drift.html.", only="short")] * (
        len(rows) > _MOST_ROWS
    )
    notes += [Note("† Outside the large groups.")] * any(change.without_large_groups for change in changes)
    columns = [Column(heading), *numbers("Before", "After"), main_number("Points"), *[Column("From")] * timed]
    folded = changes is result.measures and len(rows) > _MOST_ROWS
    yield Table(columns, rows, notes, f"{len(rows):,} figures" * folded, folded, signed_bars=True)


def _baseline(span: Span) -> str:
    first, last = span.baseline_from, span.baseline_until
    return first if first == last else f"{'the rest of ' * (last > span.until)}{first} to {last}"


def _plot(result: DriftResult) -> Iterator[Plot]:
    windows, every = result.windows, result.settings.every
    places = [(at + 0.5) / len(windows) for at in range(len(windows))]
    series = [
        Series(
            _name(result, trend),
            [
                point(x, figure, window.name)
                for x, figure, window in zip(places, trend.values, windows, strict=True)
                if figure.value is not None
            ],
        )
        for trend in result.trends
        if trend.what not in LENGTHS
    ]
    if series := [line for line in series if line.points]:
        ticks = [_tick(window.name, every) for window in windows] if every else ["Before", "After"]
        yield Plot(
            "Drift over time",
            f"{every.capitalize()} (UTC)" if every else "Log",
            "Share, or mean confidence",
            series,
            "Vertical lines, or bands, are 95% intervals.",
            [*zip(places, ticks, strict=True)],
            from_zero=False,
        )


def _tick(name: str, every: str | None) -> str:
    """Without the year, which leaves room on a phone."""
    return name if every == "month" else name[5:].replace("T", " ").replace(":00", "h")


def _windows(result: DriftResult) -> Table:
    windows, every = result.windows, result.settings.every
    grouped = any(window.groups < window.calls for window in windows)
    rows = [
        Row(
            [
                window.name + " *" * window.partial,
                f"{window.calls:,}",
                *[f"{window.groups:,}"] * grouped,
                *(_trend_cell(trend.what, trend.values[at]) for trend in result.trends),
                _models(window),
            ],
            only="full" if at < len(windows) - _MOST_PERIODS else None,
        )
        for at, window in enumerate(windows)
    ]
    trends = [Column(_name(result, trend), numeric=True, width=16) for trend in result.trends]
    columns = [Column((every or "log").capitalize()), *numbers("Calls", *["Groups"] * grouped), *trends]
    notes = [Note(f"The last {_MOST_PERIODS} of {len(windows)} {every}s.", only="short")] * (
        len(windows) > _MOST_PERIODS
    )
    notes += [Note(f"* The log covers only a part of this {every}.")] * any(window.partial for window in windows)
    notes += _about_groups(result)
    return Table([*columns, Column("Models", only="full")], rows, notes)


def _about_groups(result: DriftResult) -> Iterator[Note]:
    cause, ungrouped = result.cause, all(window.groups > window.calls / 2 for window in result.windows)
    if group := result.settings.group:
        yield Note(f'Calls with the same "{group}" count as one group.')
    elif ungrouped and cause and not cause.settled and cause.points_to in ("unknown", "traffic"):
        yield Note("If one customer can send many calls, this may be chance. --group names a log's customers.")


def _trend_cell(what: What, figure: Figure) -> Cell:
    if figure.value is None or what not in LENGTHS:
        return Cell(_level(what, figure.value), interval(figure))
    return Cell(_level(what, figure.value), f"{_level(what, figure.low)} to {_level(what, figure.high)}")


def _models(window: Window) -> str:
    return ", ".join(window.models) or ABSENT


def _method(result: DriftResult) -> str:
    settings = result.settings
    acted = "when the policy says so" if settings.policy else f"from a probability of {settings.sure:g}"
    return (
        f"Drift is a significant change of at least {settings.minimum_change * 100:g} points, or of "
        f"{exact_percent(settings.minimum_length_change)} for a length. If nothing changed, the chance of any false "
        f"alarm is at most {exact_percent(settings.false_alarms)}. Each interval is a 95% interval for that figure "
        f"alone. Confidence is the probability of the given answer, and an answer is acted on {acted}."
    )


def _next_step(result: DriftResult) -> NextStep:
    cause = result.cause
    if cause is None:
        return NextStep(_without_drift(result))
    if all(change.what == "failures" and change.estimate.value > 0 for change in result.changes):
        return NextStep("Find out why more calls fail. `jevoss import` lists the errors in a log.")
    if cause.settled and cause.points_to == "traffic":
        return NextStep("Check the accuracy on the new traffic. `jevoss label` picks the cases to label.")
    if not cause.replay:
        has_texts = any(change.what == "length" for change in result.measures)
        need = "Check again on a log file with its questions, or --questions" if has_texts else "Log each text too"
        return NextStep(f"{need}. Then `jevoss compare` can send the logged requests again, to test the model.")
    goal = "If it answers them as before, the cause is the traffic."
    if cause.points_to in ("model", "both"):
        goal = "This shows which of your actions the new model changes."
    how = ", with its name or URL in place of TARGET" + ", and its --policy" * result.settings.policy
    how *= " TARGET " in cause.replay[-1]
    return NextStep(f"Send logged requests to today's model{how}. {goal}", " && ".join(cause.replay))


def _without_drift(result: DriftResult) -> str:
    if not result.enough_data:
        grouped = any(window.groups < window.calls / 2 for window in result.windows)
        return f"Collect more calls{', from more groups' * grouped}, and check again."
    if result.unconfirmed_changes:
        return "Read some calls of your largest customers, or your most repeated texts, to see what changed."
    if _rare(result):
        return "Decide whether the small change above matters to you. To fail on it, set a gate with --require."
    if result.has_thin_questions:
        return "Collect more calls, and check again."
    return "Check again when you have new calls."
