"""The layout of `label`, when it has written a sheet."""

from jevoss.commands.label.result import LabelResult
from jevoss.report.blocks import Document, Sentence
from jevoss.report.figures import count
from jevoss.results.command import NextStep


def lay_out(result: LabelResult) -> Document:
    advice = "You may stop at any row, but skip none: give a hard case its likeliest label."
    if result.added and result.method != "suspects":
        advice += f" The first {result.added:,} were skipped on an earlier sheet."
    return Document(
        "label",
        f"{count(len(result.picked), 'case')} to label, in {result.sheet}",
        [_why(result), Sentence("Fill in the label column from the top.", advice), *_options(result)],
        next_step=NextStep("When the sheet is filled in, add its labels:", result.command),
    )


def _why(result: LabelResult) -> Sentence:
    picked = len(result.picked)
    if result.method == "suspects":
        text = f"of the {result.candidates:,} that could be checked."
        if result.added:
            text += f" The last {result.added:,} are a random sample, on which a guarantee can be tested."
        return Sentence(f"The first {picked - result.added:,} have the labels most likely to be wrong,", text)
    if picked - result.added == result.candidates:
        return Sentence("These are all the cases that have no label.", "")
    if not (disagreements := result.disagreements):
        text = (
            f"from {count(result.candidates, 'case')} without a label. Unsure and rare answers had a higher chance. "
            "The report will correct for that, so its figures will describe all cases."
        )
        return Sentence("They were picked at random", text)
    rest = " The others give a rough accuracy for each run." if disagreements < picked else ""
    return Sentence(f"The runs disagree on {disagreements:,} of them.", f"Those show which run is better.{rest}")


def _options(result: LabelResult) -> list[Sentence]:
    if result.sheet.lower().endswith(".xlsx"):
        return [Sentence("", "Each cell of that column has a list of the labels to choose from.")]
    if not result.options:
        return [Sentence("", 'The column "options" has the labels to choose from.')]
    return [
        Sentence("", f'Labels for "{name}": {", ".join(labels)}', minor=True) for name, labels in result.options.items()
    ]
