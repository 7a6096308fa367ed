"""Each probe's whole result: its verdict, its figures and its remedy."""

import numpy as np
from msgspec import UNSET, UnsetType
from msgspec.structs import asdict, replace

from jevoss.analysis.probing.effects import PairedTrials, probe_figures
from jevoss.analysis.probing.evidence import Evidence
from jevoss.analysis.probing.remedies import remedy_for
from jevoss.analysis.probing.slices import figures_by_slice
from jevoss.analysis.probing.verdicts import judge_probe
from jevoss.analysis.table import Table
from jevoss.results.estimate import Missing
from jevoss.results.probe import LengthResult, ProbeResult, VariantResult
from jevoss.runs.records import Header, ProbeInfo
from jevoss.stats.intervals import Level


def summarise_probes(table: Table, header: Header) -> dict[str, ProbeResult]:
    return {probe.name: _summarise(table, header, probe) for probe in header.probes}


def _summarise(table: Table, header: Header, probe: ProbeInfo) -> ProbeResult:
    level, (judgement, tests) = Level(sequential=header.settings.stop_early), judge_probe(table, header, probe)
    pooled, every = (
        PairedTrials.of(table, probe, header.settings.sure, placebos=placebos) for placebos in (False, True)
    )
    by_question, by_class = figures_by_slice(Evidence(table, header, probe), level)
    result = ProbeResult(
        **asdict(judgement),
        change=probe.change,
        event=probe.event,
        left_out=probe.skipped,
        figures=probe_figures(pooled, level, Missing(reason=judgement.reason) if judgement.reason else None),
        variants={
            name: VariantResult(placebo, tests.get(name), probe_figures(every[every.trial.variant == code], level))
            for code, (name, placebo) in enumerate(table.variants[probe.name])
        },
        by_question=by_question,
        by_class=by_class,
        lengths=_by_length(pooled, table, level),
    )
    return replace(result, remedy=remedy_for(table, header, pooled, result)) if result.verdict == "weak" else result


def _by_length(pairs: PairedTrials, table: Table, level: Level) -> list[LengthResult] | UnsetType:
    """For a sweep, whose variants declare several lengths."""
    declared = {name: traits.words for name, traits in pairs.probe.variants.items() if traits.words is not None}
    if len(set(declared.values())) < 2:
        return UNSET
    words = np.array([declared.get(info.name, -1) for info in table.variants[pairs.probe.name]], dtype=np.int64)
    lengths = np.unique(words[words >= 0]).tolist()
    return [LengthResult(n, probe_figures(pairs[words[pairs.trial.variant] == n], level)) for n in lengths]
