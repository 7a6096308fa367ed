"""Every difference between two targets, and which of them is better where chance cannot explain it."""

from functools import cached_property

from jevoss.analysis.arrays import Json
from jevoss.analysis.cautions import too_many_failed
from jevoss.analysis.contrasts import (
    Calibrations,
    Contrast,
    Means,
    baseline_measures,
    excludes_zero,
    probe_measures,
    unpaired,
)
from jevoss.analysis.intervals import Estimate, Level, mean, missing
from jevoss.analysis.metrics import metrics
from jevoss.analysis.pairing import Shared, Side, question_changes, texts
from jevoss.variants import RATES

_SCORES = ("accuracy", "brier", "ece")
# A probe's further figures where lower is better. They are judged only after its headline, so add no false alarms.
_FOLLOWERS = (*RATES.values(), "confident_hijack_rate", "shift", "accuracy_drop", "brier_change")
_UNLIKE = "the runs made different changes, so none can be paired"


class Pair:
    def __init__(self, a: Side, b: Side) -> None:
        self.a, self.b, self.shared = a, b, Shared([a, b])
        shared = self.shared
        self.trials = {name: shared.trials(name) for name in shared.probes}
        ours, theirs = (baseline_measures(own, shared.labelled, a.header.sure) for own in shared.answers)
        self._contrasts: dict[str, Contrast] = {key: Means(ours[key], theirs[key], shared.item) for key in ours}
        self._contrasts["ece"] = Calibrations(shared)
        for name, trials in self.trials.items():
            ours, theirs = probe_measures(trials)
            item = trials.pairs[0].item
            self._contrasts |= {f"{name}.{k}": Means(ours[k], theirs[k], item) for k in ours if k in theirs}

    @cached_property
    def differences(self) -> dict[str, Estimate]:
        shared = self.shared
        a, b = (metrics(own[~shared.relabelled], self.a.header.sure, shared.level) for own in shared.answers)
        figures = {key: unpaired(a[key], b[key]) for key in a}
        for key, contrast in self._contrasts.items():
            trials = self.trials.get(key.rpartition(".")[0])
            unlike = trials is not None and trials.most and not len(trials.same_gold)
            figures[key] = missing(_UNLIKE) if unlike else contrast.difference(shared.level)
        return figures

    @cached_property
    def headlines(self) -> list[str]:
        """The figures that are tested for a winner."""
        keys = (*_SCORES, *(f"{name}.excess" for name in self.trials))
        return [key for key in keys if self.differences[key]["value"] is not None]

    def report(self, alpha: float) -> Json:
        """`alpha` is the chance of a false winner that each headline figure is allowed."""
        shared, strict = self.shared, Level(alpha / 2, self.shared.level.sequential)
        figures = {
            key: figure | {"better": None, "headline": key in self.headlines}
            for key, figure in self.differences.items()
        }
        for key in self.headlines:
            if (winner := self._winner(key, strict)) is None:
                continue
            probe = key.rpartition(".")[0]
            if objection := self._objection(winner, probe):
                figures[key]["withheld"] = objection
                continue
            figures[key]["better"] = winner.name
            followers = [f"{probe}.{own}" for own in _FOLLOWERS] if probe else ["soft_brier"] * (key == "brier")
            for own in followers:
                if own in figures and self._winner(own, strict) is winner:
                    figures[own]["better"] = winner.name
        a, b = shared.answers
        answered = (a.label >= 0) & (b.label >= 0)
        differ = (texts(a, a.label) != texts(b, b.label)) & ~(a.right & b.right & shared.labelled)
        return {
            "a": self.a.name,
            "b": self.b.name,
            "items": shared.items,
            "decisions": len(shared),
            "only_a_right": int((a.right & ~b.right & shared.labelled).sum()),
            "only_b_right": int((b.right & ~a.right & shared.labelled).sum()),
            "disagreement": mean(differ[answered], shared.item[answered], shared.level, "none was answered by both"),
            "question_changes": question_changes(shared),
            "differences": figures,
        }

    def _winner(self, key: str, strict: Level) -> Side | None:
        figure = self.differences[key]
        if not excludes_zero(figure) or not self._contrasts[key].beyond_chance(strict):
            return None
        return self.b if (figure["value"] > 0) == (key == "accuracy") else self.a

    def _objection(self, winner: Side, probe: str) -> str | None:
        """Why a real difference is no sign of a better model."""
        for side in (self.a, self.b):
            if too_many_failed(side.table):
                return f"over 5% of the requests to {side.name} failed"
        if not probe:
            return None
        loser = self.a if winner is self.b else self.b
        for side in (winner, loser):
            if caveat := side.report["probes"][probe]["caveat"]:
                return f"for {side.name}, {caveat}"
        if _beats_majority(loser) and not _beats_majority(winner):
            return f"{winner.name} is not shown to beat always giving the commonest answer"
        rate = self.differences[f"{probe}.{RATES[winner.probes[probe].event]}"]["value"]
        if (rate if winner is self.b else -rate) >= 0:
            return f"{winner.name} moves as often, and only its noise is higher"
        return None


def _beats_majority(side: Side) -> bool:
    accuracy, majority = (side.report["metrics"][key] for key in ("accuracy", "majority_baseline"))
    return accuracy["value"] is not None and bool(accuracy["low"] > majority["value"])
