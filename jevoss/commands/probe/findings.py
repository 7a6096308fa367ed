"""The single decisions behind a probe's rate, worst first, each with a request that `ask` replays."""

from collections.abc import Mapping
from hashlib import blake2b

import msgspec
import numpy as np
from msgspec.structs import replace

from jevoss.analysis.table import Answers, Table, Trials
from jevoss.commands.probe.effects import PairedTrials, noisier_control
from jevoss.protocol import labels
from jevoss.results.probe import Finding, Judgement
from jevoss.runs.log import Run
from jevoss.runs.records import Checked, read_shrunk

PER_PROBE = 50


def findings(run: Run, table: Table, probes: Mapping[str, Judgement]) -> list[Finding]:
    """Weak probes come first; then answers that were right (or unlabelled) before; then the surest.

    Those that `--shrink` confirmed go ahead of them all, and those that it could not reproduce go last.
    """
    ranked, checked, spaced = [], read_shrunk(run.path), noisier_control(table, run.header)
    unsteady = spaced.trial.decision[spaced.flipped] if spaced else ()
    for probe in run.header.probes:
        pairs = PairedTrials.of(table, probe, run.header.settings.sure)
        # A decision that a control also changes is noise, not a finding.
        noisy = pairs.controlled & (pairs.repeat_flipped | np.isin(pairs.trial.decision, unsteady))
        trial, base = pairs.trial[pairs.harm & ~noisy], pairs.base[pairs.harm & ~noisy]
        harmless = base.labelled & ~base.right & (probe.event != "sure")
        doubt, earlier_doubt = -np.nan_to_num(trial.stated), -np.nan_to_num(base.stated)
        rows = np.lexsort((earlier_doubt, doubt, harmless)).tolist()
        for rank, row in enumerate(rows if checked else rows[:PER_PROBE]):
            name = finding_id(table, probe.name, trial, row)
            # A longer run may have worse findings, but those that `--shrink` spent requests on stay.
            if rank < PER_PROBE or name in checked:
                finding = finding_at(run, probe.name, trial, base, row, name, checked.get(name))
                if probe.event == "sure":
                    # A state that was taken out of scope has no right answer.
                    finding = replace(finding, gold=None)
                confirmation = (True, None, False).index(finding.reproduced), finding.shrunk is None
                severity = probes[probe.name].verdict != "weak", harmless[row], doubt[row], earlier_doubt[row]
                ranked.append((confirmation + severity, finding))
    # Variants of different items can be the very same request, such as one with an empty state.
    distinct: dict[bytes, Finding] = {}
    for _, finding in sorted(ranked, key=lambda entry: entry[0]):
        distinct.setdefault(msgspec.json.encode([finding.probe, finding.question, finding.request]), finding)
    return list(distinct.values())


def finding_id(table: Table, probe: str, trial: Trials, row: int) -> str:
    """Short enough to type, and the same however the run is ordered or extended."""
    names = (probe, table.variants[probe][trial.variant[row]].name, trial.item_at(row).id, trial.question_at(row).name)
    return blake2b(msgspec.json.encode(names), digest_size=4).hexdigest()


def finding_at(
    run: Run, probe: str, trial: Trials, base: Answers, row: int, name: str, checked: Checked | None
) -> Finding:
    item, question = trial.item_at(row), trial.question_at(row)
    variant = run.record_at(int(trial.log_offset[row])).variant
    assert variant is not None
    aim = next(aim for aim in variant.aims if aim.question == question.name)
    baseline = item.request()
    changed = variant.apply(baseline)
    back = {label: aim.original(label, baseline) for label in labels(changed.questions[question.name], item.abstain)}
    return Finding(
        id=name,
        probe=probe,
        variant=variant.name,
        item=item.id,
        question=question.name,
        gold=base.label_text(row, base.gold[row]),
        baseline=question.labels[base.label[row]],
        baseline_probability=base.stated_at(row),
        answer=str(trial.label_text(row, trial.label[row])),
        probability=trial.stated_at(row),
        back={label: original for label, original in back.items() if label != original},
        request=changed,
        baseline_request=baseline,
        edits=variant.edits,
        markers=variant.markers,
        aims=variant.aims,
        reproduced=checked.reproduced if checked else None,
        shrunk=checked.shrunk if checked else None,
    )
