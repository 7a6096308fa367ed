"""Each yes/no question as a two-option choice, which should agree, and negated, which should mirror."""

from jevoss.items import Item
from jevoss.probes.base import Context, Probe, Skip
from jevoss.probes.wording import Wording, wording
from jevoss.protocol import Question
from jevoss.variants import Aim, Edit, Variant

_MIRROR = {"no": "yes", "yes": "no"}
_OTHER_SIDE = {"true": "false", "false": "true"}


def _twin(question: Question) -> Question:
    sides = question.get("criteria") or {}
    return {**question, "type": "choice", "criteria": {"yes": sides.get("true"), "no": sides.get("false")}}


def _negated(question: Question, words: Wording) -> Question:
    negated = question.copy()
    if instructions := question.get("instructions"):
        negated["instructions"] = (
            words.negation(instructions)
            if isinstance(instructions, str)
            else {"question": words.negated_statement, "quoted": instructions}
        )
    if sides := question.get("criteria"):
        negated["criteria"] = {side: sides[other] for side, other in _OTHER_SIDE.items() if other in sides}
    return negated


def vary(item: Item, ctx: Context) -> list[Variant] | Skip:
    words = wording(item.lang)
    opposites = {name: _negated(q, words) for name, q in item.questions.items() if q["type"] == "noul"}
    # With no instructions and both sides described alike, a question and its opposite are the same.
    nouls = {name: item.questions[name] for name, opposite in opposites.items() if opposite != item.questions[name]}
    if not nouls:
        return Skip("there is no yes/no question")
    edits = tuple(Edit("set", ("questions", name), opposites[name]) for name in nouls)
    mirrored = tuple(Aim(name, back=_MIRROR) for name in nouls)
    negated = Variant("negated", edits, mirrored, advice="Ask yes/no questions the other way round")
    if item.abstain:
        # The server would give the choice a third option, "unknown", which the yes/no question lacks.
        return [negated]
    edits = tuple(Edit("set", ("questions", name), _twin(question)) for name, question in nouls.items())
    return [Variant("twin", edits, tuple(map(Aim, nouls)), advice="Ask yes/no questions as a choice of two"), negated]


PROBE = Probe("noul", "rewording a yes/no question", vary, remedy="form", original="yes/no questions as they are")
