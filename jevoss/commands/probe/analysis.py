"""Each probe's whole result: its verdict, its figures and its remedy."""

from typing import Any

from msgspec import UNSET
from msgspec.structs import asdict

from jevoss.analysis.table import Table
from jevoss.commands.probe.effects import PairedTrials, by_length, probe_figures, probe_measures
from jevoss.commands.probe.remedies import Remedies
from jevoss.commands.probe.slice_tests import ProbeAnalysis, by_class
from jevoss.commands.probe.verdicts import FEWEST_TO_COVER, MOST_CLASSES, judge_probe, p_values
from jevoss.results.estimate import Missing
from jevoss.results.probe import LengthResult, ProbeResult, SliceFigures, VariantResult, VariantTest
from jevoss.runs.records import Header
from jevoss.stats.arrays import Clusters, Ints


def summarise_probes(table: Table, header: Header) -> dict[str, ProbeResult]:
    return {probe.name: _summarise(ProbeAnalysis(table, header, probe)) for probe in header.probes}


def _summarise(analysis: ProbeAnalysis) -> ProbeResult:
    table, probe, level, planned, pairs = (
        analysis.table,
        analysis.probe,
        analysis.level,
        analysis.planned,
        analysis.pairs,
    )
    judgement, measures = judge_probe(analysis), probe_measures(pairs)

    def slice_figures(rows: Ints) -> SliceFigures:
        estimates: dict[str, Any] = {
            name: measure.take(rows).estimate(pairs.group[rows], level)
            for name, measure in measures.items()
            if name in SliceFigures.__struct_fields__
        }
        return SliceFigures(groups=len(Clusters(pairs.group[rows])), **estimates)

    # Without labels, a class here is the baseline's answer.
    classes = by_class(pairs.base, pairs.base.label, analysis.in_class)
    of_classes: dict[str, Any] = {}
    for place, rows in classes.items():
        if len(classes) <= MOST_CLASSES or len(rows) >= FEWEST_TO_COVER:
            of_classes.setdefault(place.question, {})[place.label] = slice_figures(rows)

    weak = {test.name for test in analysis.strict.weak}
    tests = {name: VariantTest(name in weak, p) for name, p in p_values(analysis.strict, "variant").items()}
    shown = PairedTrials.of(table, probe, pairs.sure, table.shown_trials(probe.name))
    sweep = by_length(table, planned)
    return ProbeResult(
        **asdict(judgement),
        change=probe.change,
        event=probe.event,
        left_out=probe.skipped,
        figures=probe_figures(planned, level, Missing(reason=judgement.reason) if judgement.reason else None),
        variants={
            name: VariantResult(placebo, tests.get(name), probe_figures(shown[shown.trial.variant == code], level))
            for code, (name, placebo) in enumerate(table.variants[probe.name])
        },
        by_question={place.question: slice_figures(rows) for place, rows in analysis.slices["question"].items()},
        by_class=of_classes,
        lengths=[LengthResult(words, probe_figures(its, level)) for words, its in sweep.items() if its]
        if len(sweep) > 1
        else UNSET,
        remedy=Remedies(analysis, judgement).best() if judgement.verdict == "weak" else UNSET,
    )
