"""`--mode sampled` and `shuffled`, `--calibration` and `--fallback`, which work on any backend."""

import asyncio
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, permutations

from msgspec.structs import astuple, replace

from jevoss.backends import backend_of
from jevoss.backends.base import Ask, Outcome, Slot, unanswered
from jevoss.policy.calibration import Calibration, apply_calibration, parse_calibration
from jevoss.protocol import Answer, Flag, NoAnswer, Question, Reply, Request, Usage, answer_from, labels, write_reply
from jevoss.target import Target

_Answers = dict[str, Answer | NoAnswer]
_Order = tuple[str, ...]
_Orders = dict[str, list[_Order]]
# The modes that repeat a request, and the letter that names their calls in a run's log.
_REPEATING = {"sampled": "s", "shuffled": "o"}


def compose(target: Target, ask: Ask, *fallbacks: Ask) -> Ask:
    """`ask`, which makes one call, inside whatever modes the target asks for. There is one for each fallback too."""
    if backend_of(target).one_question:
        ask = partial(_split, ask)
    if target.mode in _REPEATING:
        ask = partial(_repeated, ask, target)
    if target.calibration:
        ask = partial(_calibrated, ask, parse_calibration(target.calibration))
    if target.fallback is not None:
        ask = partial(_with_fallback, ask, compose(target.fallback, *fallbacks), target)
    return ask


def calls_for(target: Target, request: Request) -> int:
    """How many calls a request takes, without those to a fallback, which depend on the answers."""
    rounds = _rounds(target, _orders(target, request))
    return rounds * (len(request.questions) if backend_of(target).one_question else 1)


async def _split(ask: Ask, request: Request, slot: Slot) -> Outcome:
    outcomes = await _ask_all(ask, [_only(request, [name]) for name in request.questions], slot, "q")
    answers = {name: _answer(outcome, name) for name, outcome in zip(request.questions, outcomes, strict=True)}
    return _combined(request, answers, outcomes)


async def _repeated(ask: Ask, target: Target, request: Request, slot: Slot) -> Outcome:
    """Mode `sampled` counts the votes of identical calls, and `shuffled` takes the mean over option orders."""
    orders = _orders(target, request)
    calls = [_reordered(request, orders, turn) for turn in range(_rounds(target, orders))]
    outcomes = await _ask_all(ask, calls, slot, _REPEATING[target.mode])
    answers, flags = {}, set()
    for name, question in request.questions.items():
        given = [(call.questions[name], _answer(each, name)) for call, each in zip(calls, outcomes, strict=True)]
        # A choice with fewer orders than the others stays in every call, since on some servers questions
        # affect each other, but only whole passes through its orders count.
        spare = len(calls) % len(orders[name]) if name in orders else 0
        answers[name] = _pooled(question, request.abstain, given[: len(calls) - spare], vote=target.mode == "sampled")
        if isinstance(answers[name], Answer) and any(isinstance(answer, NoAnswer) for _, answer in given):
            flags.add(Flag.SAMPLES_FAILED)
    return _combined(request, answers, outcomes, flags)


async def _calibrated(ask: Ask, calibration: Calibration, request: Request, slot: Slot) -> Outcome:
    outcome = await ask(request, slot.sub("raw"))
    reply = Reply({name: _answer(outcome, name) for name in request.questions})
    return _combined(request, apply_calibration(calibration, request, reply).answers, [outcome])


async def _with_fallback(ask: Ask, fallback: Ask, target: Target, request: Request, slot: Slot) -> Outcome:
    first = await ask(request, slot.sub("first"))
    answers = {name: _answer(first, name) for name in request.questions}
    unsure = [
        name
        for name, answer in answers.items()
        if isinstance(answer, NoAnswer)
        or (not answer.review and answer.stated is not None and answer.stated < target.fallback_below)
    ]
    if not unsure:
        return _combined(request, answers, [first])
    second = await fallback(_only(request, unsure), slot.sub("fallback"))
    # When the fallback fails the unsure answer stands, and its probability still shows it to be unsure.
    better = {name: answer for name in unsure if isinstance(answer := _answer(second, name), Answer)}
    flags = [Flag.FALLBACK_FAILED] if len(better) < len(unsure) else []
    flags += [Flag.FIRST_FAILED] if any(isinstance(answers[name], NoAnswer) for name in better) else []
    return _combined(request, answers | better, [first, second], flags)


def _only(request: Request, names: Iterable[str]) -> Request:
    return replace(request, questions={name: request.questions[name] for name in names})


def _orders(target: Target, request: Request) -> _Orders:
    return {
        name: balanced_orders(question["criteria"], target.samples)
        for name, question in request.questions.items()
        if target.mode == "shuffled" and question["type"] == "choice"
    }


def _rounds(target: Target, orders: _Orders) -> int:
    return target.samples if target.mode == "sampled" else max(map(len, orders.values()), default=1)


def balanced_orders(options: Iterable[str], most: int) -> list[_Order]:
    """At most `most` different orders, which depend on the options alone and never on the order given.

    They come in whole rounds of rotations, in which every option takes every place once: a part of a round
    would hand the lean that shuffling removes to a few options. When `most` is less than one round, the
    rotations are evenly spaced, so no option is first twice or last twice.
    """
    base = tuple(sorted(options))
    size = len(base)
    if most < size:
        return [_rotated(base, turn * size // most) for turn in range(most)]
    return [_rotated(ring, turn) for ring in islice(_rings(base), most // size) for turn in range(size)]


def _rotated(ring: _Order, turn: int) -> _Order:
    return ring[turn:] + ring[:turn]


def _rings(base: _Order) -> Iterator[_Order]:
    """Every circular order once, each followed by its mirror, which evens out who comes before whom."""
    if len(base) < 3:
        yield base
        return
    for rest in permutations(base[1:]):
        if rest[0] < rest[-1]:
            yield (base[0], *rest)
            yield (base[0], *reversed(rest))


def _reordered(request: Request, orders: _Orders, turn: int) -> Request:
    questions = dict(request.questions)
    for name, available in orders.items():
        question = questions[name] = questions[name].copy()
        question["criteria"] = {option: question["criteria"][option] for option in available[turn % len(available)]}
    return replace(request, questions=questions)


async def _ask_all(ask: Ask, requests: Sequence[Request], slot: Slot, prefix: str) -> list[Outcome]:
    if len(requests) == 1:  # The usual case, in which a task would only cost time.
        return [await ask(requests[0], slot.sub(f"{prefix}0"))]
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(ask(each, slot.sub(f"{prefix}{n}"))) for n, each in enumerate(requests)]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None  # The error that ends a run must arrive as itself.
    return [task.result() for task in tasks]


def _answer(outcome: Outcome, name: str) -> Answer | NoAnswer:
    if outcome.reply is not None:
        return outcome.reply.answers[name]
    # Not the failure's detail, which may echo a state.
    return NoAnswer(outcome.failure.message if outcome.failure else "the call got no reply")


def _pooled(
    question: Question, abstain: bool, given: Sequence[tuple[Question, Answer | NoAnswer]], *, vote: bool
) -> Answer | NoAnswer:
    """One answer from several, each given with the question as it was put.

    A failed call is not dropped, or one survivor in ten would look certain. Its share is spread evenly over
    the options, which lowers the probability and leaves the label alone. Most calls must have answered.
    """
    answered = [(asked, answer) for asked, answer in given if isinstance(answer, Answer)]
    failed = [answer for _, answer in given if isinstance(answer, NoAnswer)]
    if len(failed) >= len(answered):
        count = f" ({len(failed)} of {len(given)} calls)" if len(given) > 1 else ""
        return NoAnswer(failed[0].reason + count)
    if len(given) == 1:
        return answered[0][1]  # One vote is no probability.
    options = labels(question, abstain)
    shares = {option: [len(failed) / len(options)] for option in options}
    for asked, answer in answered:
        if vote or answer.probs is None:
            shares[answer.label].append(1.0)
        else:
            for option, p in zip(labels(asked, abstain), answer.probs, strict=True):
                shares[option].append(p)
    pooled = answer_from(question, options, [math.fsum(shares[option]) for option in options])
    masses = [answer.label_mass for _, answer in answered if answer.label_mass is not None]
    review = next((answer.review for _, answer in answered if answer.review), None)
    return replace(pooled, label_mass=math.fsum(masses) / len(masses) if masses else None, review=review)


def _combined(request: Request, answers: _Answers, outcomes: Sequence[Outcome], flags: Iterable[Flag] = ()) -> Outcome:
    replies = [outcome.reply for outcome in outcomes if outcome.reply is not None]
    # A call that brought no reply reports no usage, which does not make that of the others unknown.
    used = [astuple(each.usage) for each in outcomes if each.reply is not None or each.usage != Usage()]
    usage = Usage(*(None if None in column else sum(column) for column in zip(*used, strict=True)))
    model, *others = dict.fromkeys(name for reply in replies for name in reply.models) or [None]
    flags = frozenset(flags).union(*(reply.flags for reply in replies))
    reply = Reply(answers, model, usage, any(reply.truncated for reply in replies), flags, tuple(filter(None, others)))
    failure = unanswered(reply)
    if failure:  # A call's own failure says more.
        failures = filter(None, (outcome.failure for outcome in outcomes))
        failure = next((each for each in failures if each.cause != "unanswered"), failure)
    outcome = Outcome(
        failure=failure,
        seconds=sum(outcome.seconds for outcome in outcomes),
        load=max(outcome.load for outcome in outcomes),
        usage=usage,
    )
    return replace(outcome, reply=reply, body=write_reply(reply, request)) if replies else outcome
