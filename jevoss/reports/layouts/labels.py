"""What a run's report shows of picked labels."""

from jevoss.reports.blocks import Sentence
from jevoss.results.labels import ENOUGH_REPRESENTED
from jevoss.results.run import RunResult


def sentences(result: RunResult) -> list[Sentence]:
    if not (result.labels and result.labels.weighted):
        return []
    text = "Some cases had a higher chance of being picked for a label, so they count for less."
    if result.labels.represented >= ENOUGH_REPRESENTED:
        text += " The figures then describe all cases, also those without a label."
    return [Sentence("The figures are weighted.", text)]
