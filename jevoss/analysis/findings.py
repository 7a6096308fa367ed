"""The single cases behind a probe's rate, worst first, each with a request that `ask` replays."""

from hashlib import blake2b

import msgspec
import numpy as np

from jevoss.analysis.arrays import Json
from jevoss.analysis.effects import Pairs
from jevoss.analysis.table import Answers, Table
from jevoss.analysis.verdicts import without_placebos
from jevoss.runs.command import asking
from jevoss.runs.log import Run
from jevoss.runs.shrunk import Checked, read_shrunk

PER_PROBE = 50


def findings(run: Run, table: Table, probes: dict[str, Json]) -> list[Json]:
    """Weak probes come first; then answers that were right (or unlabelled) before; then the surest.

    Those that `--shrink` confirmed go ahead of them all, and those that it could not reproduce go last.
    """
    ranked, checked = [], read_shrunk(run.path)
    for probe in run.header.probes:
        pairs = without_placebos(Pairs.of(table, probe, run.header.sure), table)
        # A decision that a plain repeat also changes is noise, not a finding.
        pairs = pairs[pairs.bad & ((pairs.repeat.label == pairs.base.label) | (not pairs.controlled))]
        harmless = (pairs.base.gold >= 0) & ~pairs.base.right & (probe.event != "sure")
        doubt = -np.nan_to_num(pairs.trial.stated)
        earlier_doubt = -np.nan_to_num(pairs.base.stated)
        rows = np.lexsort((earlier_doubt, doubt, harmless)).tolist()
        # A longer run may have worse findings, but those that were paid for stay.
        paid_for = [row for row in rows[PER_PROBE:] if _id(table, pairs, row) in checked] if checked else []
        for row in rows[:PER_PROBE] + paid_for:
            name = _id(table, pairs, row)
            rank = (probes[probe.name]["verdict"] != "weak", harmless[row], doubt[row], earlier_doubt[row])
            finding: Json = {"id": name} | _finding(run, pairs, row) | _follow_up(run, name, checked.get(name))
            standing = (True, None, False).index(finding["reproduced"])
            ranked.append(((standing, finding["shrunk"] is None, *rank), finding))
    # Variants of different items can be the very same request, such as one with an empty state.
    distinct: dict[bytes, Json] = {}
    for _, finding in sorted(ranked, key=lambda entry: entry[0]):
        distinct.setdefault(msgspec.json.encode([finding["probe"], finding["question"], finding["request"]]), finding)
    return list(distinct.values())


def _id(table: Table, pairs: Pairs, row: int) -> str:
    """Short enough to type, and the same however the run is ordered or extended."""
    trial, probe = pairs.trial, pairs.probe.name
    variant, item = table.variants[probe][trial.variant[row]], table.cases.items[trial.item[row]]
    names = (probe, variant.name, item.id, table.cases.shapes[trial.shape[row]].name)
    return blake2b(msgspec.json.encode(names), digest_size=4).hexdigest()


def _follow_up(run: Run, name: str, checked: Checked | None) -> Json:
    return {
        "reproduced": checked and checked.reproduced,
        "shrunk": msgspec.to_builtins(checked and checked.shrunk),
        "replay": asking(run.header, "ask", run.path, "--finding", name),
    }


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
