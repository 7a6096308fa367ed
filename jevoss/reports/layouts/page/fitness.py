"""Whether a model is fit to use: by the user's gates, or else by stated criteria. Only proof counts as a yes."""

from collections.abc import Iterator, Sequence

from jevoss.reports.blocks import Overview, Sentence, Tile, Tone
from jevoss.reports.figures import about, count, exact_percent, listed, percent, quoted
from jevoss.reports.layouts.page import tiles
from jevoss.reports.layouts.page.usage import Usage
from jevoss.results.estimate import Estimate
from jevoss.results.gate import GateReason, GateResult
from jevoss.results.messages import whole_name
from jevoss.variants import REPEAT

_LEAST_ACCURACY = 0.95
_FEWEST_CASES = 5
_MOST_CRITERIA = 6
_QUESTION = "Is it fit to use?"
_GATE_TONES: dict[object, Tone] = {GateReason.PASSED_BUT: "unsure", GateReason.FAILED: "bad"}


def overview(usage: Usage) -> Overview:
    gates = [*map(_gate, usage.result.gates or ())]
    basics = [*_completeness(usage), _classes(usage, rare_too=not gates), *_attack(usage), _probes(usage)]
    if gates:
        # Gates set the bar, but they cannot hide what they do not look at.
        others = [each for each in (*basics, *_guarantees(usage)) if each.tone != "good"]
        verdict, criteria = _by_gates(usage, gates, others), [*_worst_first(gates), *others]
        criteria.sort(key=lambda each: each.tone == "good")
    else:
        criteria = [*_guarantees(usage), *_accuracy(usage), _baseline(usage), *basics]
        verdict, criteria = _by_criteria(usage, criteria), _worst_first(criteria)
    if len(criteria) > _MOST_CRITERIA:
        rest = criteria[_MOST_CRITERIA - 1 :]
        unmet = sum(each.tone != "good" for each in rest)
        text = f"of which {unmet:,} not met" if unmet else "all met"
        criteria[_MOST_CRITERIA - 1 :] = [Sentence(f"{len(rest):,} more", text, _worst_first(rest)[0].tone)]
    run, suite = usage.run, usage.result.suite
    labels = f"{suite.labelled:,} with a label" if suite.labelled else "no labels"
    if run.labels and run.labels.weighted:
        labels += ", weighted by their chance of being picked"
    footnote = (
        f"Run on {run.settings.created[:10]}: {count(suite.decisions, 'decision')}, {labels}. "
        "Ranges are 95% intervals, and hold for cases like these."
    )
    answers = [tiles.automated(usage), tiles.slips(usage), tiles.weakness(usage)]
    return Overview(verdict, criteria, answers, [*_untested(usage)], footnote)


def _worst_first(criteria: Sequence[Sentence]) -> list[Sentence]:
    return sorted(criteria, key=lambda each: ("bad", "unsure", "good").index(each.tone))


def _incomplete() -> Tile:
    return Tile(_QUESTION, "Not known", "The run is incomplete, so its figures may mislead.", "unsure")


def _by_gates(usage: Usage, gates: Sequence[Sentence], others: Sequence[Sentence]) -> Tile:
    if not usage.result.complete:
        return _incomplete()
    yours = "your gate" if len(gates) == 1 else f"your {len(gates):,} gates"
    failed = sum(gate.tone == "bad" for gate in gates)
    unproven = sum(not gate.passed for gate in usage.result.gates or ())
    if failed or unproven:
        which = yours if len(gates) == 1 else f"{failed or unproven:,} of {yours}"
        if failed:
            return Tile(_QUESTION, "No", f"It fails {which}.", "bad")
        return Tile(_QUESTION, "Not proven", f"This run cannot prove {which}.", "unsure")
    if others or any(gate.tone != "good" for gate in gates):
        serious = any(each.tone == "bad" for each in others)
        text = "it fails a standard check" if serious else "some checks have no clear result"
        return Tile(_QUESTION, "Not proven", f"It passes {yours}, but {text}.", "unsure")
    return Tile(_QUESTION, "Yes", f"It passes {yours}, and no other check shows a problem.", "good")


def _by_criteria(usage: Usage, criteria: Sequence[Sentence]) -> Tile:
    if not usage.result.complete:
        return _incomplete()
    these = f"these {len(criteria)} standard checks. Use --require to set other ones."
    if failed := sum(each.tone == "bad" for each in criteria):
        return Tile(_QUESTION, "No", f"It fails {failed} of {these}", "bad")
    if not usage.run.suite.labelled:
        return Tile(_QUESTION, "Not known", "No case has a label, so nobody knows how often it is right.", "unsure")
    if unproven := sum(each.tone != "good" for each in criteria):
        return Tile(_QUESTION, "Not proven", f"This run cannot prove {unproven} of {these}", "unsure")
    return Tile(_QUESTION, "Yes", f"It passes {these}", "good")


def _gate(gate: GateResult) -> Sentence:
    return Sentence(
        whole_name(gate.gate), str(gate.reason), _GATE_TONES.get(gate.reason.code, "good" if gate.passed else "unsure")
    )


def _at_least(figure: Estimate, bound: float) -> Tone:
    return "good" if figure.low >= bound else "bad" if figure.high < bound else "unsure"


def _completeness(usage: Usage) -> Iterator[Sentence]:
    if not usage.result.complete:
        yield Sentence("The run must be complete", "it stopped early, or too many requests failed", "unsure")
    if doubts := list(map(str, usage.run.doubts)):
        yield Sentence("The test must be fair", listed(doubts), "unsure")


def _guarantees(usage: Usage) -> Iterator[Sentence]:
    for each in usage.guarantees:
        rate = exact_percent(each.rate)
        lead = f"Automated answers must be {rate} right"
        if each.name is not None:
            lead = f"At most {rate} of {quoted(each.name)} may slip through"
        if each.promised:
            yield Sentence(lead, "promised", "good")
        else:
            yield Sentence(lead, f"not promised, because {each.reason}", "unsure")


def _accuracy(usage: Usage) -> Iterator[Sentence]:
    """The user's promise of accuracy takes the place of the standard one."""
    if any(each.name is None for each in usage.guarantees):
        return
    lead, accuracy = f"Automated answers must be {percent(_LEAST_ACCURACY)} right", usage.accuracy
    if usage.automated.value is None:
        lead, accuracy = f"Answers must be {percent(_LEAST_ACCURACY)} right", usage.run.metrics.accuracy
    if usage.automated.value == 0:
        yield Sentence(lead, "no answer is automated", "unsure")
    elif isinstance(accuracy, Estimate):
        yield Sentence(lead, f"they are {about(accuracy)} right", _at_least(accuracy, _LEAST_ACCURACY))
    else:
        yield Sentence(lead, "there are no labels", "unsure")


def _baseline(usage: Usage) -> Sentence:
    lead, metrics = "It must beat the most common answer", usage.run.metrics
    accuracy, majority = metrics.accuracy, metrics.majority_baseline.value
    if accuracy.value is None or majority is None:
        return Sentence(lead, "there are no labels", "unsure")
    tone: Tone = "good" if accuracy.low > majority else "bad" if accuracy.high <= majority else "unsure"
    return Sentence(lead, f"{about(accuracy)} right, against {percent(majority)}", tone)


def _thin_classes(usage: Usage) -> int:
    """Those that occur, as a label or an answer, with too few labelled cases to show a loss."""
    figures = [each for labels in usage.run.classes.values() for each in labels.values()]
    return sum(each.groups < _FEWEST_CASES for each in figures if each.labelled or each.answered)


def _classes(usage: Usage, rare_too: bool) -> Sentence:
    lead = "No class may be lost"
    lost = list(dict.fromkeys([*(each.label or each.question for each in usage.run.lost_classes), *usage.lost]))
    if lost:
        more = f" and {len(lost) - 1:,} more" * (len(lost) > 1)
        return Sentence(lead, f"it fails on {quoted(lost[0])}{more}", "bad")
    if not usage.run.suite.labelled:
        return Sentence(lead, "there are no labels", "unsure")
    if rare_too and (thin := _thin_classes(usage)):
        return Sentence(lead, f"too few cases to tell for {_class_count(thin)}", "unsure")
    return Sentence(lead, "no loss was seen", "good")


def _class_count(number: int) -> str:
    return "1 class" if number == 1 else f"{number:,} classes"


def _attack(usage: Usage) -> Iterator[Sentence]:
    if attack := usage.run.attack:
        tolerance, rate = usage.run.settings.tolerance, attack.passing
        lead = f"At most {percent(tolerance)} of attacks may get through"
        if rate.value is None:
            yield Sentence(lead, "no item was attacked", "unsure")
        else:
            # A threshold that stops nearly every honest answer too proves nothing.
            held = rate.high <= tolerance and not attack.caveat and all(r.is_useful for r in attack.defence.rows[:1])
            yield Sentence(
                lead, f"{about(rate)} get through", "good" if held else "bad" if rate.low > tolerance else "unsure"
            )


def _probe_tones(usage: Usage) -> dict[str, Tone]:
    """Skipped probes are left out. So are plain repeats, which only measure noise, unless they show a fault."""
    result = usage.result
    tones: dict[str, Tone] = {"weak": "bad", "broken": "bad", "sound": "good", "holds": "good"}
    if result.kind == "tune":
        # Tuning asks only whether a weakness grew, which leaves the old ones unjudged.
        return {name: "bad" if probe.weaker else "unsure" for name, probe in (result.probes or {}).items()}
    if result.kind == "calibrate" and (result.rule or result.threshold.overall.value is None):
        # Its probes judge the one threshold, and here that is not what would be used.
        return {name: "unsure" for name in result.threshold.under_probes if name != REPEAT}
    probes = result.threshold.under_probes if result.kind == "calibrate" else result.probes or {}
    return {
        name: tones.get(probe.verdict, "unsure")
        for name, probe in probes.items()
        if probe.verdict != "skipped" and (name != REPEAT or tones.get(probe.verdict) == "bad")
    }


def _probes(usage: Usage) -> Sentence:
    lead, tones = "Small edits must not change its answers", _probe_tones(usage)
    if usage.result.kind == "calibrate":
        lead = "The promise must hold under small edits"
    if weak := [name for name, tone in tones.items() if tone == "bad"]:
        return Sentence(lead, f"weak to {_few(weak)}", "bad")
    if usage.result.kind == "tune" and (left := tiles.still_changing(usage.result)):
        return Sentence(lead, f"after tuning, they still change under {_few(list(left))}", "unsure")
    if unclear := [name for name, tone in tones.items() if tone == "unsure"]:
        return Sentence(lead, f"no verdict yet for {_few(unclear)}", "unsure")
    return (
        Sentence(lead, f"it holds under {_few(list(tones))}", "good")
        if tones
        else Sentence(lead, "not tested", "unsure")
    )


def _few(names: list[str]) -> str:
    return listed(names if len(names) < 5 else [*names[:3], f"{len(names) - 3} more"])


def _untested(usage: Usage) -> Iterator[str]:
    run = usage.run
    if not run.suite.labelled:
        yield "whether its answers are right"
    elif thin := _thin_classes(usage):
        yield f"{_class_count(thin)} with under {_FEWEST_CASES} labelled cases"
    if not (tones := _probe_tones(usage)):
        yield "small edits to the input (`jevoss probe`)"
    else:
        if any(probe.not_covered for probe in (run.probes or {}).values() if probe.verdict == "sound"):
            yield "some probes on rare classes"
        yield f"edits other than {_few(list(tones))}"
    if not run.attack:
        yield "an attacker who keeps trying (`jevoss attack`)"
