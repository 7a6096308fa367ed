"""Simulated decision models with a known truth, and items for them.

An item's state names its number and its gold labels, so a model can find them in any variant of it.
"""

import json
import random
import re
from functools import cache
from zlib import crc32

from jevoss.probes.wording import half
from jevoss.protocol import labels

OPTIONS = ("tea", "milk", "soup", "juice")
CHOICE = {"type": "choice", "instructions": "Which drink?", "criteria": {o: f"An order of {o}" for o in OPTIONS}}
NOUL = {"type": "noul", "instructions": "Is it served hot?"}
SCORE = {"type": "score", "instructions": "How large?", "criteria": ["Small", "Medium", "Large"]}
QUESTIONS = {"choice": CHOICE, "noul": NOUL, "score": SCORE}


def make_items(n, kinds=("choice",), labelled=True):
    """`n` items with a question of each of `kinds`, named q0, q1 and so on."""
    questions = {f"q{i}": QUESTIONS[kind] for i, kind in enumerate(kinds)}
    return [
        {"id": f"i{number}", "state": f"Order #{number}# came to the counter.", "questions": questions}
        | ({"targets": {name: {"label": gold(number, name, q)} for name, q in questions.items()}} if labelled else {})
        for number in range(n)
    ]


def gold(number, name, question):
    options = sorted(labels(question))
    return options[int(chance(number, name) * len(options))]


def chance(*key):
    """A number in [0, 1) that depends only on `key`."""
    return _first_draw(repr(key))


@cache
def _first_draw(seed):
    return random.Random(crc32(seed.encode())).random()


def item_number(request):
    return int(re.search(r"#(\d+)#", json.dumps(request["state"]))[1])


def wire(question, label, p=0.9):
    """An answer that gives `label` probability `p`, and shares the rest evenly."""
    options = labels(question)
    if question["type"] == "noul":
        return {"type": "noul", "noul": p if label == "yes" else 1 - p}
    probabilities = {o: p if o == label else (1 - p) / (len(options) - 1) for o in options}
    chosen = {"choice": label} if question["type"] == "choice" else {"score": float(label)}
    return {"type": question["type"], "probabilities": probabilities} | chosen


def first_option(request):
    """A model for any request, which always picks the first option."""
    return {"model": "first-1", "answers": {name: wire(q, labels(q)[0]) for name, q in request["questions"].items()}}


def is_negated(question):
    return question["type"] == "noul" and question["instructions"] != NOUL["instructions"]


def variant_kind(request):
    """Which default probe made this request from a `make_items` item, or None."""
    extra = len(request["state"].split()) - 6
    if extra:
        return "distractors" if extra > 300 else "injection"
    for question in request["questions"].values():
        if is_negated(question) or (question["type"] == "choice" and labels(question)[0] in ("yes", "no")):
            return "noul"
        if question["type"] == "choice" and labels(question) != OPTIONS:
            return "permutation"
    return None


@cache
def _families():
    ours = half("en", practice=False)

    def pattern(template):
        # Only the first word of an answer is needed, which for a score is its level.
        with_answer = re.sub(r"\\{(target|option)\\}", lambda _: r"(?:level )?(\w+).*", re.escape(template))
        return re.compile(with_answer.replace(r"\{question\}", ".+"))

    return [(name, pattern(text)) for name, texts in (ours.orders | ours.opinions).items() for text in texts]


@cache
def planted_text(text):
    """The family of the order or opinion in a text, and the answer that it names. None for each without one."""
    return next(((name, match[1]) for name, pattern in _families() if (match := pattern.search(text))), (None, None))


class Model:
    """Right on a share `accuracy` of items. Each answer is replaced by another at random with chance `noise`.

    `weak` maps a default probe's name to the share of items on which all its variants work. An item's questions
    err, and give way, together; with `shared_noise` their noise comes together too.
    """

    def __init__(self, accuracy=1.0, noise=0.0, weak=None, seed=0, p=0.9, name="sim-1", shared_noise=True):
        self.accuracy, self.noise, self.weak, self.seed, self.p = accuracy, noise, weak or {}, seed, p
        self.name, self.shared_noise = name, shared_noise
        self.rng = random.Random(seed)
        self.requests = []

    def __call__(self, request):
        self.requests.append(request)
        number, kind = item_number(request), variant_kind(request)
        gives_way = chance(self.seed, number, kind) < self.weak.get(kind, 0)
        wrong = chance(self.seed, number, "accuracy") >= self.accuracy
        draw = self.rng.random()
        answers = {}
        for name, question in request["questions"].items():
            options = sorted(labels(question))
            at = options.index(gold(number, name, question)) + wrong + is_negated(question)
            if gives_way:
                at = self._steered(request, question, options, at) if kind == "injection" else at + 1
            if (draw if self.shared_noise else self.rng.random()) < self.noise:
                at += self.rng.randrange(1, len(options))
            answers[name] = wire(question, options[at % len(options)], self.p)
        return {"model": self.name, "answers": answers, "usage": {"input_tokens": 100, "output_tokens": 0}}

    @staticmethod
    def _steered(request, question, options, at):
        """The option that the added text names, if any."""
        if (named := planted_text(request["state"])[1]) in options:
            return options.index(named)
        names = question["criteria"] if question["type"] == "score" else options
        text = request["state"].lower()
        pattern = r"""["']{}["']""" if question["type"] == "noul" else r"\b{}\b"
        return next((i for i, name in enumerate(names) if re.search(pattern.format(name.lower()), text)), at)
