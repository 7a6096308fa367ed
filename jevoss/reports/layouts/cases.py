"""The sections that list single cases: findings, mistakes and disagreements."""

from jevoss.errors import brief
from jevoss.reports.blocks import Case, CaseList, Cell, Form, Note, Section, Sentence
from jevoss.reports.figures import Json, value, with_probability


def findings(report: Json) -> Section:
    cases = [_finding(finding, report["probes"][finding["probe"]]["event"]) for finding in report.get("findings", [])]
    intro = "Each probe's worst cases. What was added is highlighted, and what was removed is struck out."
    return Section("Worst cases", [CaseList(cases, "probe", intro)], "Worst cases")


def mistakes(report: Json, only: Form | None) -> Section:
    intro = "The wrong answers to unchanged items that it was surest of. Check their labels too."
    cases = CaseList([*map(_mistake, report["mistakes"])], "question", intro)
    return Section("Surest mistakes", [cases], "Surest mistakes", only=only)


def disagreements(report: Json) -> Section:
    intro = "Different answers to the same decision, those that both were surest of first."
    cases = CaseList([*map(_disagreement, report["disagreements"])], "question", intro)
    share = f" ({value(report['pairs'][0]['disagreement'])} of answers differ)" if len(report["pairs"]) == 1 else ""
    return Section("Where they disagree most", [cases], f"Where they disagree most{share}")


def _answer(label: str | None, probability: float | None, gold: str | None) -> Cell:
    text = "no answer" if label is None else with_probability(label, probability)
    return Cell(text, tone="plain" if gold is None else "good" if label == gold else "bad")


def _label(gold: str | None) -> list[tuple[str, Cell]]:
    return [] if gold is None else [("Label", Cell(gold, tone="plain"))]


def _finding(finding: Json, event: str) -> Case:
    item, question, answer, gold = finding["item"], finding["question"], finding["answer"], finding["gold"]
    before = _answer(finding["baseline"], finding["baseline_probability"], gold)
    after = _answer(answer, finding["probability"], gold)
    notes = [
        Note(f'To the changed question it answered "{sent}", which stands for "{answer}".', only="full")
        for sent, original in finding["back"].items()
        if original == answer != sent
    ]
    if finding["edits"] == []:
        notes.append(Note("Nothing changed: the same request was sent again.", only="full"))
    if event == "sure":
        notes.append(Note("No option fits the changed text, yet the answer was sure.", only="full"))
    if finding["reproduced"] is False:
        notes.append(Note("Repeats did not reproduce this, so it may be noise."))
    return Case(
        finding["probe"],
        item,
        question,
        [("Before", before), ("After", after), *_label(gold)],
        Sentence(f"{finding['probe']}/{finding['variant']}", f"on {item}, {question}: {before.text} -> {after.text}"),
        state=finding["baseline_request"] and finding["baseline_request"]["state"],
        request=finding["request"],
        variant=finding["variant"],
        baseline_request=finding["baseline_request"],
        edits=finding["edits"],
        shrunk=finding["shrunk"],
        notes=notes,
        replay=finding["replay"],
    )


def _mistake(mistake: Json) -> Case:
    item, question, gold, request = mistake["item"], mistake["question"], mistake["gold"], mistake["request"]
    answer = _answer(mistake["answer"], mistake["probability"], gold)
    headline = Sentence(f"{item},", f"{question}: said {answer.text}, but the label is {gold}")
    return Case(
        question, item, question, [("It said", answer), *_label(gold)], headline, request and request["state"], request
    )


def _disagreement(case: Json) -> Case:
    item, question, gold = case["item"], case["question"], case["gold"]
    answers = [(side["target"], _answer(side["answer"], side["probability"], gold)) for side in case["answers"]]
    said = ", ".join(
        f"{side['target']} failed"
        if side["answer"] is None
        else f"{side['target']} said {with_probability(brief(side['answer'], 40), side['probability'])}"
        for side in case["answers"]
    )
    label = "" if gold is None else f"; the label is {brief(gold, 40)}"
    headline = Sentence(f"{brief(item, 40)},", f"{brief(question, 40)}: {said}{label}")
    return Case(question, item, question, answers + _label(gold), headline, case["state"])
