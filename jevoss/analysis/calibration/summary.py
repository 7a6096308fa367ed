"""The whole result of `calibrate`. It holds no state."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from jevoss.analysis.calibration.fit_groups import DEFAULT, FEWEST_FOR_GROUP, FEWEST_ITEMS, FitGroups, tempered
from jevoss.analysis.calibration.held_out import cross_validate, fit_conformal
from jevoss.analysis.calibration.thresholds import thresholds
from jevoss.analysis.evaluation.breakdowns import reliability_bins
from jevoss.analysis.evaluation.summary import summarise_baseline
from jevoss.analysis.metrics import scorable
from jevoss.analysis.table import Answers, Table
from jevoss.policy.calibration import FORMAT
from jevoss.policy.mismatches import fingerprint, sketch
from jevoss.results.calibrate import CalibrateResult, FitSummary, FittedOn, GroupFit, ReliabilityChange
from jevoss.results.fit_messages import CalibrationWarning, FitReason
from jevoss.results.labels import LabelWarning
from jevoss.results.messages import Message
from jevoss.results.run import RunResult
from jevoss.runs.records import Header
from jevoss.stats.certification import counted_rows
from jevoss.stats.intervals import FIXED
from jevoss.stats.temperature import Fit

_FEW_MISTAKES = 5
_MOST_UNCOUNTED = 0.05


def summarise_calibration(table: Table, header: Header, path: str, accuracy: float) -> CalibrateResult:
    """The baseline must hold a labelled answer with probabilities."""
    run, raw = summarise_baseline(table, header, path), scorable(table.baseline)
    groups = FitGroups(raw)
    fitted = groups.fit(raw)
    fits = _with_borrowed(fitted, groups)
    # Every type is written out, so that the file shows what each one gets.
    written = {key: fit for key, fit in fits.items() if key in fitted or ":" not in key}
    scales = groups.scales(raw, written)
    after, (unseen, held_out) = tempered(raw, scales), cross_validate(raw, groups, header.settings.seed)
    in_use = [fits[key] for key in groups.served(raw, fitted or [DEFAULT])]
    failure = in_use[0].reason if all(fit.status == "failed" for fit in in_use) else None
    items = [raw.decisions.items[at] for at in np.unique(raw.item).tolist()]
    return CalibrateResult(
        format=FORMAT,
        temperatures={key: fit.temperature for key, fit in written.items()},
        floors={key: fit.floor for key, fit in written.items()},
        conformal=fit_conformal(after, groups),
        run=path,
        status=run.status,
        complete=run.complete,
        target=run.target,
        suite=run.suite,
        settings=run.settings,
        warnings=[*run.warnings, *_warnings(run, raw, groups, {} if failure else fitted)],
        fit=FitSummary("failed" if failure else "fitted", failure, raw.count_items(), len(raw), fits),
        accuracy=run.metrics.accuracy,
        lost_classes=run.lost_classes,
        evaluation=run,
        held_out=held_out,
        threshold=thresholds(table, header, raw, after, scales, accuracy),
        reliability=ReliabilityChange(run.reliability, reliability_bins(unseen, FIXED)),
        coverage_curve=run.coverage_curve,
        fitted_on=FittedOn(run.target.models, _fingerprints(raw), len(items), sketch(items)),
    )


def _with_borrowed(fitted: dict[str, Fit], groups: FitGroups) -> dict[str, GroupFit]:
    """A fit for every group. One that is too small takes that of the next wider group."""
    fitted = {DEFAULT: Fit(failure=Message(FitReason.FEW_ITEMS, items=FEWEST_ITEMS))} | fitted
    fits: dict[str, GroupFit] = {}
    for key, items in groups.sizes.items():
        if fit := fitted.get(key):
            fits[key] = GroupFit(fit.temperature, "failed" if fit.failure else "fitted", fit.failure, fit.floor, items)
        else:
            wider = key.partition(":")[0] if ":" in key else DEFAULT
            reason = Message(FitReason.BORROWED, items=FEWEST_FOR_GROUP, group=wider)
            fits[key] = replace(fits[wider], status="borrowed", reason=reason, items=items)
    return fits


def _warnings(run: RunResult, raw: Answers, groups: FitGroups, fits: dict[str, Fit]) -> Iterator[Message]:
    if len(raw) < run.suite.labelled:
        yield Message(CalibrationWarning.UNSCORED, used=len(raw), labelled=run.suite.labelled)
    for key, rows in groups.served(raw, fits).items():
        mistakes = raw[~raw.right if key == DEFAULT else rows & ~raw.right].count_groups()
        if fits[key].failure:
            yield Message(CalibrationWarning.GROUP_FAILED, group=key, reason=fits[key].failure)
        elif mistakes < _FEW_MISTAKES:
            yield Message(CalibrationWarning.FEW_MISTAKES, group=key, mistakes=mistakes)
    if (tested := int(raw.representative.sum())) < len(raw):
        yield Message(LabelWarning.THINNED, tested=tested, labelled=len(raw))
    counted, cap = counted_rows(raw.group)
    if (share := 1 - counted.mean()) > _MOST_UNCOUNTED:
        yield Message(CalibrationWarning.LARGE_GROUPS, share=share, cap=cap)
    if run.settings.stop_early:
        yield Message(CalibrationWarning.STOPPED_EARLY)


def _fingerprints(answers: Answers) -> dict[str, list[str]]:
    items, names = answers.decisions.items, answers.by_question()
    distinct = {id(items[i].questions): items[i].questions for i in np.unique(answers.item).tolist()}
    fingerprints = defaultdict(set)
    for questions in distinct.values():
        for name, question in questions.items():
            if name in names:
                fingerprints[name].add(fingerprint(question))
    return {name: sorted(wordings) for name, wordings in fingerprints.items()}
