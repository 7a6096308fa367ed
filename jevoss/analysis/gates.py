"""Gates such as `accuracy>=0.9`. One passes only when the unfavourable end of its interval does."""

import operator
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jevoss.analysis.arrays import Json
from jevoss.analysis.effects import Pairs, measures
from jevoss.analysis.intervals import FIXED, Estimate, missing
from jevoss.analysis.metrics import metrics
from jevoss.analysis.table import Cases, Rows
from jevoss.errors import InputError, brief, suggest
from jevoss.probes import PROBES
from jevoss.runs.records import ProbeInfo

DIFF = "diff."
# Single numbers with no interval.
_PLAIN = ("latency.p50", "latency.p95", "cost.total", "cost.per_1000")
_CAN_EXCEED_ONE = ("brier", "soft_brier", "brier_change", "kl", "log_loss", "mae", "p50", "p95", "total", "per_1000")
_HOLDS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_FORM = re.compile(r"([^\s<>=]+)\s*(>=|<=|>|<)\s*([-+]?(?:[0-9]{1,9}\.?[0-9]{0,20}|\.[0-9]{1,20}))\s*(%?)")
_LONGEST = 300
# With no event seen, a score interval still allows for nearly this many.
_UNSEEN_EVENTS = 4


class Gate(NamedTuple):
    text: str
    key: str
    sign: str
    bound: float


def parse_gates(texts: Iterable[str]) -> list[Gate]:
    return [_parse(text.strip()) for text in dict.fromkeys([texts] if isinstance(texts, str) else texts)]


def _parse(text: str) -> Gate:
    match = _FORM.fullmatch(text) if len(text) <= _LONGEST else None
    if match is None:
        # A shell takes an unquoted sign, and all that follows it, for a redirect.
        how = "For example" if set(text) & set("<>") else "Write it in quotes, so that the shell leaves it alone"
        raise InputError(
            f"""The gate "{brief(text)}" is not a figure, >= or <=, and a number. {how}: 'accuracy>=0.9'."""
        )
    key, sign, number, percent = match.groups()
    bound = round(float(number) / 100, 12) if percent else float(number)
    if abs(bound) > 1 and key.rpartition(".")[2] not in _CAN_EXCEED_ONE:
        raise InputError(f'The gate "{text}" has a bound beyond 1. Rates are fractions: write 0.9 or 90%.')
    return Gate(text, key, sign, bound)


def check_gates(
    gates: Sequence[Gate], probes: Sequence[ProbeInfo], variants: Iterable[str], *, comparing: bool = False
) -> None:
    """Refuse a gate on a figure that the report will not have. `variants` are "PROBE/VARIANT" keys."""
    cases = Cases([])
    answers, trials = Rows().answers(cases), Rows().trials(cases)
    # Asking the analysis itself, about nothing, keeps this list from going stale.
    own = {p.name: list(measures(Pairs(p, 1, trials, answers, answers))) for p in probes}
    known = [*metrics(answers, 1, FIXED), *(f"{probe}.{key}" for probe, keys in own.items() for key in keys)]
    if comparing:
        known += [DIFF + key for key in known]
    known += [f"{v.replace('/', '.', 1)}.{key}" for v in sorted(variants) for key in own[v.partition("/")[0]]]
    known += _PLAIN
    for gate in gates:
        if gate.key in known:
            continue
        probe = gate.key.removeprefix(DIFF).partition(".")[0]
        if gate.key.endswith("any_flip_rate"):
            why = " It grows with the number of variants, so it cannot be gated: use flip_rate or excess."
        elif gate.key.startswith(DIFF) and not comparing:
            why = " Only `jevoss compare` has differences."
        elif "." in gate.key.removeprefix(DIFF) and not probes:
            why = suggest(gate.key, _PLAIN) or " It has no probes: use `jevoss probe`."
        elif probe in own and gate.key.endswith(probe):
            why = f' Name one of the probe\'s figures, such as "{gate.key}.excess".'
        elif probe not in own and probe in PROBES.names():
            why = f" Add {probe} to --probes, or drop the gate from --require or jevoss.toml."
        else:
            why = suggest(gate.key, known) or " Examples: accuracy, ece, injection.hijack_rate."
        raise InputError(f'The gate "{gate.text}" names a figure that this report does not have.{why}')


def apply_gates(gates: Sequence[Gate], report: Json) -> list[Json]:
    return [_apply(gate, _figure(gate.key, report)) for gate in gates]


def _figure(key: str, report: Json) -> Estimate:
    if report["kind"] == "compare":
        first, last = report["targets"][0], report["targets"][-1]
        if not key.startswith(DIFF):
            return _figure(key, last)
        key = key.removeprefix(DIFF)
        for side in (first, last):
            if (own := _figure(key, side))["value"] is None:
                return missing(f"{side['target']['name']}: {own['reason']}")
        names = (first["target"]["name"], last["target"]["name"])
        pair = next(pair for pair in report["pairs"] if (pair["a"], pair["b"]) == names)
        shared: Estimate = pair["differences"].get(key) or missing("this figure is not compared")
        return shared
    if key in _PLAIN:
        section, name = key.split(".")
        value = report[section][name]
        if value is None:
            return missing(report[section].get("reason", "it is unknown"))
        return {"value": value, "low": value, "high": value}
    if "." not in key:
        metric: Estimate = report["metrics"][key]
        return metric
    name, *variant, figure = key.split(".")
    probe = report.get("probes", {}).get(name)
    if probe is None or probe["caveat"]:
        return missing(probe["caveat"] if probe else "the probe was not run")
    figures = probe["variants"].get(".".join(variant), {}) if variant else probe
    found: Estimate = figures.get(figure) or missing("no item had that variant")
    return found


def _beside(number: float, bound: float) -> str:
    """Three digits, or as many as it takes to stay on the number's own side of `bound`."""
    texts = (f"{number:.{digits}g}" for digits in range(3, 11))
    return next((text for text in texts if (float(text) - bound) * (number - bound) > 0), f"{number:.10g}")


def _apply(gate: Gate, figure: Estimate) -> Json:
    result = {"gate": gate.text, "key": gate.key, "figure": figure, "passed": False, "items_factor": None}
    if figure["value"] is None:
        return result | {"reason": f"it could not be measured: {figure['reason']}"}
    holds, value = _HOLDS[gate.sign], figure["value"]
    worst = figure["low" if gate.sign[0] == ">" else "high"]
    seen, end = _beside(value, gate.bound), _beside(worst, gate.bound)
    if holds(worst, gate.bound):
        return result | {"passed": True, "reason": f"it is {seen}, and at worst {end}"}
    if not holds(value, gate.bound):
        return result | {"reason": f"it is {seen}"}
    reason = f"it is {seen}, but could be {end}"
    if abs(value - gate.bound) < 1e-9:
        return result | {"reason": f"{reason}; no number of items can prove a bound that the figure sits on"}
    # An interval narrows with the root of the sample, but in step with it when no event has been seen.
    # A difference can also be 0 because its gains and losses cancel, and then its interval is wider.
    eventless = value in (figure["low"], figure["high"]) or (value == 0 and abs(worst) * figure["n"] < _UNSEEN_EVENTS)
    growth = abs((worst - value) / (gate.bound - value)) ** (1 if eventless else 2)
    times = float(f"{max(growth * 1.1, 1.2):.2g}")
    return result | {
        "items_factor": times,
        "reason": f"{reason}; only more items are missing, about {times:g} times as many",
    }
