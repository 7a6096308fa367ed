"""The single cases behind a probe's rate, worst first, each with a request that `ask` replays."""

import msgspec
import numpy as np

from jevoss.analysis.arrays import Json
from jevoss.analysis.effects import Pairs
from jevoss.analysis.table import Answers, Table
from jevoss.analysis.verdicts import without_placebos
from jevoss.runs.log import Run

PER_PROBE = 50


def findings(run: Run, table: Table, probes: dict[str, Json]) -> list[Json]:
    """Weak probes come first; then answers that were right (or unlabelled) before; then the surest."""
    ranked = []
    for probe in run.header.probes:
        pairs = without_placebos(Pairs.of(table, probe, run.header.sure), table)
        # A decision that a plain repeat also changes is noise, not a finding.
        pairs = pairs[pairs.bad & ((pairs.repeat.label == pairs.base.label) | (not pairs.controlled))]
        harmless = (pairs.base.gold >= 0) & ~pairs.base.right & (probe.event != "sure")
        doubt = -np.nan_to_num(pairs.trial.stated)
        earlier_doubt = -np.nan_to_num(pairs.base.stated)
        for row in np.lexsort((earlier_doubt, doubt, harmless))[:PER_PROBE].tolist():
            rank = (probes[probe.name]["verdict"] != "weak", harmless[row], doubt[row], earlier_doubt[row])
            ranked.append((rank, _finding(run, pairs, row)))
    return [finding for _, finding in sorted(ranked, key=lambda entry: entry[0])]


def _finding(run: Run, pairs: Pairs, row: int) -> Json:
    trial, base = pairs.trial, pairs.base
    item = run.items[trial.item[row]]
    variant = run.record_at(int(trial.place[row])).variant
    assert variant is not None
    question = trial.cases.shapes[trial.shape[row]].name
    answer = trial.name(row, trial.label[row])
    back = next(aim.back for aim in variant.aims if aim.question == question) or {}
    return {
        "probe": pairs.probe.name,
        "variant": variant.name,
        "item": item.id,
        "question": question,
        "gold": None if pairs.probe.event == "sure" else base.name(row, base.gold[row]),
        "baseline": base.name(row, base.label[row]),
        "baseline_probability": stated(base, row),
        "answer": answer,
        "probability": stated(trial, row),
        # Where a variant renames or negates the options, this maps its labels to those above.
        "back": back,
        "request": msgspec.to_builtins(variant.apply(item.request())),
        "baseline_request": msgspec.to_builtins(item.request()),
        "edits": msgspec.json.decode(msgspec.json.encode(variant.edits)),
    }


def mistakes(answers: Answers) -> list[Json]:
    """The wrong baseline answers that the model was surest of."""
    wrong = answers[(answers.gold >= 0) & (answers.label >= 0) & ~answers.right]
    result = []
    for row in np.argsort(-np.nan_to_num(wrong.stated), kind="stable")[:PER_PROBE].tolist():
        item = wrong.cases.items[wrong.item[row]]
        result.append(
            {
                "item": item.id,
                "question": wrong.cases.shapes[wrong.shape[row]].name,
                "gold": wrong.name(row, wrong.gold[row]),
                "answer": wrong.name(row, wrong.label[row]),
                "probability": stated(wrong, row),
                "request": msgspec.to_builtins(item.request()),
            }
        )
    return result


def stated(answers: Answers, row: int) -> float | None:
    """A row's stated probability, for JSON."""
    return None if np.isnan(value := answers.stated[row]) else float(value)
