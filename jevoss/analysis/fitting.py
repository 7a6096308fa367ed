"""The report of `calibrate`, which is also the calibration file. It holds no state. With `E` for an estimate:

{"format": 1, "kind": "calibrate", "run", "status", "complete", "target", "suite", "settings", "warnings",
 "temperatures": {"default": 1.8, "choice": 1.9, "choice:tr": 2.4}, "floors": {"default": 0.0004, …},
 "conformal": {"default": {"0.8": 0.55, "0.9": 0.81}, "choice": {…}},
 "fit": {"status": "fitted" or "failed", "reason": null, "items": 500, "decisions": 900,
         "groups": {"choice": {"temperature": 1.9, "status": "fitted", "borrowed" or "failed", "reason", "items"}}},
 "accuracy": E,
 "held_out": {"folds": 5, "verdict": "helps", "hurts" or "no_clear_gain",
              "before": {"brier": E, "log_loss": E, "ece": E, "ece_if_calibrated": E}, "after": {the same},
              "change": {"brier": E, "log_loss": E},
              "conformal": {"0.9": {"coverage": E, "size": 1.4, "share_single": 0.7}}},
 "reliability": {"before": [{"from", "to", "probability", "accuracy": E}], "after": […]},
 "coverage_curve": [{"threshold", "coverage", "accuracy"}],
 "threshold": {"accuracy": 0.95, "confidence": 0.95, LINE, "try_accuracy": null, "by_question": {ID: {LINE}},
               "under_probes": {NAME: {"verdict": "holds", "broken", "unclear" or "skipped", "change", "event",
                                       "accuracy": E, "coverage": E, "baseline_accuracy": E,
                                       "confident_hijack_rate": E, for hijacks alone}}},
 "fitted_on": {"models": [NAME], "questions": {ID: [FINGERPRINT]}}}

LINE is "value": 0.93 or null, "coverage": E, "observed_accuracy": E, "code": {TYPE: PYTHON}; when there is no value,
"cause", "reason" and "more_items"; and "calibrated_value", "calibrated_reason", "calibrated_coverage" and
"calibrated_code" for replies that this file has been applied to. A change is after minus before.
"""

from collections import defaultdict

import numpy as np

from jevoss.analysis import conformal, reliability
from jevoss.analysis.acting import thresholds
from jevoss.analysis.arrays import Floats, Json
from jevoss.analysis.intervals import FIXED, difference
from jevoss.analysis.metrics import brier_scores, log_losses, metrics, scorable
from jevoss.analysis.summary import scores
from jevoss.analysis.table import Answers, Table
from jevoss.analysis.temperature import (
    DEFAULT,
    FEWEST_FOR_GROUP,
    FEWEST_ITEMS,
    Fit,
    Groups,
    count_items,
    fit_groups,
    large_enough,
    tempered,
)
from jevoss.calibration import FORMAT, fingerprint
from jevoss.errors import brief
from jevoss.runs.records import Header

FOLDS = 5
_COPIED = ("run", "status", "complete", "target", "suite", "settings")
_HELD_OUT = ("brier", "log_loss", "ece", "ece_if_calibrated")
_FEW_MISTAKES = 5


def calibration_report(table: Table, header: Header, path: str, accuracy: float) -> Json:
    """The baseline must hold a labelled answer with probabilities."""
    summary, raw = scores(table, header, path), scorable(table.baseline)
    among = Groups(raw)
    keys = large_enough(raw, among)
    own = fit_groups(raw, among, keys)
    fits = _with_borrowed(own, among.keys(raw))
    # Every type is written out, so that the file shows what each one gets.
    written = {key: fit for key, fit in fits.items() if key in own or ":" not in key}
    used = among.scales(raw, written)
    after = tempered(raw, used)
    unseen, cutoffs = _cross_fit(raw, among, keys, header.seed)
    serving = [fits[key] for key in among.served(raw, own or [DEFAULT])]
    failed = all(fit.status == "failed" for fit in serving)
    return {
        "format": FORMAT,
        "kind": "calibrate",
        "temperatures": {key: fit.temperature for key, fit in written.items()},
        "floors": {key: fit.floor for key, fit in written.items()},
        "conformal": conformal.fit_sets(after, among, keys),
        **{key: summary[key] for key in _COPIED},
        "warnings": summary["warnings"] + _cautions(summary, raw, among, {} if failed else own),
        "fit": {
            "status": "failed" if failed else "fitted",
            "reason": serving[0].reason if failed else None,
            "items": count_items(raw),
            "decisions": len(raw),
            "groups": {k: fit._asdict() | {"items": count_items(raw[among.rows(raw, k)])} for k, fit in fits.items()},
        },
        "accuracy": summary["metrics"]["accuracy"],
        "held_out": _gains(raw, unseen) | {"conformal": conformal.check_sets(unseen, cutoffs)},
        "threshold": thresholds(table, header, raw, after, used, accuracy),
        "reliability": {
            "before": summary["reliability"],
            "after": reliability.diagram(unseen.probability, unseen.right, unseen.item, FIXED),
        },
        "coverage_curve": summary["coverage_curve"],
        "fitted_on": {"models": summary["target"]["models"], "questions": _wordings(raw)},
    }


def _with_borrowed(own: dict[str, Fit], keys: list[str]) -> dict[str, Fit]:
    fits = {DEFAULT: own.get(DEFAULT, Fit(1.0, "failed", f"a fit needs at least {FEWEST_ITEMS} labelled items"))}
    for key in keys[1:]:
        wider = key.partition(":")[0] if ":" in key else DEFAULT
        reason = f'under {FEWEST_FOR_GROUP} items, so it takes "{wider}"'
        fits[key] = own.get(key, fits[wider]._replace(status="borrowed", reason=reason))
    return fits


def _cross_fit(raw: Answers, among: Groups, keys: list[str], seed: int) -> tuple[Answers, dict[str, Floats]]:
    """Each answer tempered, and its conformal cutoffs, by a fit that saw nothing of its item."""
    _, owner = np.unique(raw.item, return_inverse=True)
    fold = (np.random.default_rng(seed).permutation(owner[-1] + 1) % FOLDS)[owner]
    used, cutoffs = among.scales(raw, {}), {level: np.full(len(raw), np.nan) for level in conformal.LEVELS}
    for number in range(FOLDS if keys else 0):
        rows = fold == number
        seen, unseen = raw[~rows], raw[rows]
        fits = fit_groups(seen, among, keys)
        used[rows] = among.scales(unseen, fits)
        sets = conformal.fit_sets(tempered(seen, among.scales(seen, fits)), among, keys)
        for level, each in cutoffs.items():
            each[rows] = conformal.cutoff_of_each(unseen, among, sets, level)
    return tempered(raw, used), cutoffs


def _gains(before: Answers, after: Answers) -> Json:
    sides = {"before": before, "after": after}
    figures = {name: metrics(answers, 1, FIXED) for name, answers in sides.items()}
    old, new = log_losses(before), log_losses(after)
    p, q = before.dists, after.dists
    # The most that the Brier score of any answer could have moved, whatever its label. Far under 2, as a rule.
    moves = np.repeat(p.sums(q.flat() ** 2 - p.flat() ** 2), p.size) - 2 * (q.flat() - p.flat())
    reach = float(np.abs(moves).max()) + 1e-6
    change = {
        "brier": difference(brier_scores(after), brier_scores(before), before.item, FIXED, "", top=reach),
        "log_loss": difference(new, old, before.item, FIXED, "", top=max(float(np.abs(new - old).max()), 2)),
    }
    brier, loss = change.values()
    gained = (brier["high"] < 0 and loss["value"] < 0) or (loss["high"] < 0 and brier["value"] < 0)
    return {
        "folds": FOLDS,
        "verdict": "helps" if gained else "hurts" if brier["low"] > 0 or loss["low"] > 0 else "no_clear_gain",
        **{name: {key: own[key] for key in _HELD_OUT} for name, own in figures.items()},
        "change": change,
    }


def _cautions(summary: Json, raw: Answers, among: Groups, fits: dict[str, Fit]) -> list[str]:
    found = []
    if len(raw) < (labelled := summary["suite"]["labelled"]):
        found.append(
            f"The fit uses {len(raw):,} of {labelled:,} labelled decisions. The others came with no probabilities, "
            "so no threshold lets them through."
        )
    for key, rows in among.served(raw, fits).items():
        mistakes = count_items(raw[rows & ~raw.right] if key != DEFAULT else raw[~raw.right])
        if fits[key].status == "failed":
            found.append(f'The fit for "{brief(key)}" failed, so its temperature stays at 1: {fits[key].reason}.')
        elif mistakes < _FEW_MISTAKES:
            found.append(
                f'The temperature for "{brief(key)}" is rough: {mistakes or "none"} of its items had a wrong answer, '
                "and a fit learns from mistakes. Add more items, or harder ones."
            )
    if summary["settings"]["stop_early"]:
        found.append("The run could stop early on what it saw, while the guarantee assumes a fixed number of items.")
    return found


def _wordings(answers: Answers) -> dict[str, list[str]]:
    items = answers.cases.items
    distinct = {id(items[i].questions): items[i].questions for i in np.unique(answers.item).tolist()}
    names = {answers.cases.shapes[shape].name for shape in np.unique(answers.shape).tolist()}
    prints = defaultdict(set)
    for questions in distinct.values():
        for name, question in questions.items():
            if name in names:
                prints[name].add(fingerprint(question))
    return {name: sorted(own) for name, own in prints.items()}
