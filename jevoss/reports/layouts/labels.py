"""What a run's report shows of picked labels."""

from jevoss.reports.blocks import Section, Sentence
from jevoss.results.run import RunResult


def sentences(result: RunResult) -> list[Sentence]:
    if not (result.labels and result.labels.weighted):
        return []
    text = (
        f"The {result.suite.labelled:,} labelled cases were picked with known chances. The figures are weighted, so "
        "they describe the unlabelled cases too."
    )
    return [Sentence("", text, minor=True)]


def sections(result: RunResult) -> list[Section]:
    return []
