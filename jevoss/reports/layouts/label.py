"""The layout of `label`, when it has written a sheet."""

from jevoss.errors import brief
from jevoss.reports.blocks import Code, Document, Section, Sentence
from jevoss.reports.figures import count
from jevoss.results.labels import LabelResult

_MOST_OPTIONS = 20
_MOST_QUESTIONS = 8


def lay_out(result: LabelResult) -> Document:
    options = [
        Sentence(f"{name}:", _listed(labels), minor=True)
        for name, labels in list(result.options.items())[:_MOST_QUESTIONS]
    ]
    fill = Sentence(
        "Fill in the label column.", "You may sort the rows, or leave some empty." + " The labels are:" * bool(options)
    )
    return Document(
        "label",
        f"{count(len(result.picked), 'case')} to label, in {result.sheet}",
        [_why(result), fill, *options],
        [Section("Next", [Sentence("", "When the sheet is filled in, run:"), Code([result.command])], "Next")],
    )


def _why(result: LabelResult) -> Sentence:
    if result.method == "suspects":
        text = f"of the {result.candidates:,} that could be checked. The most doubtful come first."
        return Sentence("These labels are the most likely to be wrong,", text)
    if result.method == "sample":
        text = (
            f"from {count(result.candidates, 'case')} without a label. Unsure and rare answers had a higher chance. "
            "The report allows for that, so its figures will describe all cases."
        )
        return Sentence("They were picked at random", text)
    rest = "The others let jevoss also measure each run's accuracy." * (result.disagreements != len(result.picked))
    return Sentence(f"The runs disagree on {result.disagreements:,} of them.", rest)


def _listed(labels: list[str]) -> str:
    more = f", and {len(labels) - _MOST_OPTIONS} more. A sheet saved as .xlsx lists them all."
    return ", ".join(brief(label, 200) for label in labels[:_MOST_OPTIONS]) + more * (len(labels) > _MOST_OPTIONS)
