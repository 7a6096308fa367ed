"""What a run's report shows of recorded traffic."""

from jevoss.reports.blocks import Section, Sentence
from jevoss.results.run import RunResult


def sentences(result: RunResult) -> list[Sentence]:
    return []


def sections(result: RunResult) -> list[Section]:
    return []
