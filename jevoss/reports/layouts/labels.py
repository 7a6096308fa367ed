"""What a run's report shows of picked and rechecked labels."""

from jevoss.reports.blocks import Section, Sentence
from jevoss.results.run import RunResult


def sentences(result: RunResult) -> list[Sentence]:
    return []


def sections(result: RunResult) -> list[Section]:
    return []
