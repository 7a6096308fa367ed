"""Which figures, classes and questions a gate may name."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from jevoss.analysis.classes import listed_classes
from jevoss.analysis.evaluation.slicing import main_questions
from jevoss.analysis.gate_slices import Slice, SliceNames
from jevoss.analysis.gates.parsing import DIFF, Gate
from jevoss.analysis.probing.effects import PairedTrials, probe_measures
from jevoss.analysis.table import AnswersBuilder, Decisions
from jevoss.errors import InputError, suggest
from jevoss.items import Item
from jevoss.probes import PROBES
from jevoss.results.attack import Successes
from jevoss.results.probe import SliceFigures
from jevoss.results.run import Metrics
from jevoss.runs.records import Header
from jevoss.variants import ATTACK, CUSTOM, UNIVERSAL

# Single numbers with no interval.
PLAIN = ("latency.p50", "latency.p95", "cost.total", "cost.per_1000")
POLICY = ("policy.automated", "policy.accuracy", "policy.cost")
POLICY_MISSED = "policy.missed"
_OF_CLASS = ("recall", "precision", "f1", "share_answered", "overconfidence")
_CLASS_DIFFERENCES = tuple(DIFF + key for key in ("recall", "precision", "f1"))


def check_gates(
    gates: Sequence[Gate],
    items: Sequence[Item],
    header: Header,
    variants: Iterable[str],
    *,
    comparing: bool = False,
    tuning: bool = False,
) -> None:
    """Before a run: refuse a gate on a figure that its report will not have. `variants` are "PROBE/VARIANT" keys."""
    gates = [gate for gate in gates if not (tuning and is_gain(gate))]
    # Measuring an empty run names each probe's figures, so no second list of them can go stale.
    answers, trials = AnswersBuilder().answers(Decisions([])), AnswersBuilder().trials(Decisions([]))
    figures = {p.name: list(probe_measures(PairedTrials(p, 1, trials, answers, answers))) for p in header.probes}
    if header.attack:
        figures, variants = attack_keys(bool(header.probe_options.attacks))
    check_keys(gates, figures, variants, comparing, tuning or header.policy is not None)
    if sliced := [gate for gate in gates if gate.within is not None]:
        decisions = Decisions(items)
        classes = [decisions.classes.names[key] for key in np.flatnonzero(listed_classes(decisions))]
        slices = slices_of(classes, main_questions(decisions))
        for gate in sliced:
            resolve_slice(gate, slices)


def is_gain(gate: Gate) -> bool:
    return gate.key == f"{DIFF}accuracy" and gate.within is None


def attack_keys(custom: bool) -> tuple[dict[str, list[str]], list[str]]:
    """An attack is gated as a probe is, with its single text and the user's sentences for variants."""
    return {ATTACK: list(Successes.__struct_fields__)}, [f"{ATTACK}/{part}" for part in (UNIVERSAL, *[CUSTOM] * custom)]


def check_keys(
    gates: Sequence[Gate], probes: Mapping[str, list[str]], variants: Iterable[str], comparing: bool, policy: bool
) -> None:
    """`probes` has the names of each one's figures."""
    known = [*Metrics.__struct_fields__, *(f"{probe}.{name}" for probe, names in probes.items() for name in names)]
    if comparing:
        known += [DIFF + key for key in (*known, "changed")]
    known += [f"{v.replace('/', '.', 1)}.{name}" for v in sorted(variants) for name in probes[v.partition("/")[0]]]
    known += [*PLAIN, *POLICY * policy]
    sliced = [*_OF_CLASS, *Metrics.__struct_fields__, *_CLASS_DIFFERENCES * comparing, *[POLICY_MISSED] * policy]
    by_class = (*SliceFigures.__struct_fields__, *Successes.__struct_fields__)
    sliced += [f"{probe}.{name}" for probe, names in probes.items() for name in names if name in by_class]
    for gate in gates:
        if gate.key in (known if gate.within is None else sliced):
            continue
        probe = gate.key.removeprefix(DIFF).partition(".")[0]
        if gate.key in sliced:
            why = f" Name a class in brackets: {gate.key}[LABEL]."
        elif gate.key in known:
            why = " That figure takes no class or question in brackets."
        elif gate.key.endswith("any_flip_rate"):
            why = " It grows with the number of variants, so it cannot be gated: use flip_rate or excess."
        elif gate.key.startswith(DIFF) and not comparing:
            why = " Only `jevoss compare` has differences."
        elif probe == "policy":
            why = f" A policy has {', '.join(POLICY)} and {POLICY_MISSED}[LABEL]." if policy else " It has no --policy."
        elif probe == ATTACK and probe not in probes:
            why = " It is not an attack: use `jevoss attack`."
        elif probe == ATTACK:
            why = suggest(gate.key, known) or f' Name a figure such as "{ATTACK}.confident_success".'
        elif "." in gate.key.removeprefix(DIFF) and probes.keys() <= {ATTACK}:
            why = suggest(gate.key, PLAIN) or " It has no probes: use `jevoss probe`."
        elif probe in probes and gate.key.endswith(probe):
            why = f' Name one of the probe\'s figures, such as "{gate.key}.excess".'
        elif probe not in probes and probe in PROBES.names():
            why = f" Add {probe} to --probes, or drop the gate from --require or jevoss.toml."
        else:
            why = suggest(gate.key, known + sliced) or " Examples: accuracy, ece, injection.hijack_rate."
        raise InputError(f'The gate "{gate.text}" names a figure that this report does not have.{why}')


def slices_of(classes: Sequence[tuple[str, str]], questions: Iterable[str]) -> list[Slice]:
    return [*classes, *((question, None) for question in dict.fromkeys([*questions, *dict(classes)]))]


def _noun(key: str) -> str:
    """What the brackets after `key` may name."""
    key = key.removeprefix(DIFF)
    return "class" if key in (*_OF_CLASS, POLICY_MISSED) else "class or question" if "." in key else "question"


def names_for(key: str, slices: Sequence[Slice]) -> SliceNames:
    noun = _noun(key)
    return SliceNames(each for each in slices if ("question" if each[1] is None else "class") in noun)


def resolve_slice(gate: Gate, slices: Sequence[Slice]) -> Slice:
    within, names, noun = gate.within or "", names_for(gate.key, slices), _noun(gate.key)
    other = "recall" if noun == "question" else "accuracy"
    if not names.matches(within) and len(names_for(other, slices).matches(within)) == 1:
        raise InputError(f'In the gate "{gate.text}", "{within}" is no {noun}. Did you mean "{other}[{within}]"?')
    return names.resolve(within, f'the gate "{gate.text}"', noun)
