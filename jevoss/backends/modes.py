"""Modes: ways to answer a request with several calls, or with a call and some arithmetic, on any backend."""

import asyncio
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from msgspec.structs import astuple, replace

from jevoss.backends import backend_of
from jevoss.backends.calls import Ask, Failure, Outcome, Slot
from jevoss.backends.orders import balanced_orders
from jevoss.policy.calibration import Calibration, parse_calibration
from jevoss.policy.tempering import apply_calibration
from jevoss.protocol import Answer, Flag, NoAnswer, Question, Reply, Request, Usage, answer_from, labels, write_reply
from jevoss.target import Target

_Answers = dict[str, Answer | NoAnswer]


def compose(target: Target, connect: Callable[[Target], Ask]) -> Ask:
    """`connect(target)`, which makes one call, inside whatever modes the target asks for."""
    ask = connect(target)
    if backend_of(target).one_question:
        ask = partial(_split, ask)
    if target.mode == "sampled":
        ask = partial(_sampled, ask, target.samples)
    elif target.mode == "shuffled":
        ask = partial(_shuffled, ask, target.samples)
    if target.calibration:
        ask = partial(_calibrated, ask, parse_calibration(target.calibration))
    if target.fallback is not None:
        ask = partial(_with_fallback, ask, compose(target.fallback, connect), target)
    return ask


def calls_for(target: Target, request: Request) -> int:
    """How many calls a request takes, without those to a fallback, which depend on the answers."""
    rounds = 1
    if target.mode == "sampled":
        rounds = target.samples
    elif target.mode == "shuffled":
        rounds = max(map(len, _orders(request, target.samples).values()), default=1)
    return rounds * (len(request.questions) if backend_of(target).one_question else 1)


async def _split(ask: Ask, request: Request, slot: Slot) -> Outcome:
    parts = [_only(request, [name]) for name in request.questions]
    outcomes = await _ask_all(ask, parts, slot, "q")
    answers = {name: _answer(outcome, name) for name, outcome in zip(request.questions, outcomes, strict=True)}
    return _combined(request, answers, outcomes)


async def _sampled(ask: Ask, samples: int, request: Request, slot: Slot) -> Outcome:
    outcomes = await _ask_all(ask, [request] * samples, slot, "s")
    answers = {
        name: _pooled(question, request.abstain, [(question, _answer(each, name)) for each in outcomes], vote=True)
        for name, question in request.questions.items()
    }
    return _combined(request, answers, outcomes, _partly_failed(answers, outcomes))


async def _shuffled(ask: Ask, samples: int, request: Request, slot: Slot) -> Outcome:
    orders = _orders(request, samples)
    calls = [_reordered(request, orders, turn) for turn in range(max(map(len, orders.values()), default=1))]
    outcomes = await _ask_all(ask, calls, slot, "o")
    answers: _Answers = {}
    for name, question in request.questions.items():
        # A choice with fewer orders than the others stays in every call, since on some servers questions
        # affect each other, but only whole passes through its orders count.
        spare = len(calls) % len(orders[name]) if name in orders else 0
        given = [(call.questions[name], _answer(each, name)) for call, each in zip(calls, outcomes, strict=True)]
        answers[name] = _pooled(question, request.abstain, given[: len(calls) - spare], vote=False)
    return _combined(request, answers, outcomes, _partly_failed(answers, outcomes))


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
        if isinstance(answer, NoAnswer) or (answer.stated is not None and answer.stated < target.fallback_below)
    ]
    if not unsure:
        return _combined(request, answers, [first])
    second = await fallback(_only(request, unsure), slot.sub("fallback"))
    # When the fallback fails the unsure answer stands, and its probability still shows it to be unsure.
    better = {name: answer for name in unsure if isinstance(answer := _answer(second, name), Answer)}
    flags = [Flag.FALLBACK_FAILED] if len(better) < len(unsure) else []
    flags += [Flag.FIRST_FAILED] if any(isinstance(answers[name], NoAnswer) for name in better) else []
    if second.failure is not None:
        message = f'the fallback "{target.chain()[1].name}" failed: {second.failure.message}'
        second = replace(second, failure=replace(second.failure, message=message))
    outcome = _combined(request, answers | better, [first, second], flags)
    covered = second.failure or first.failure or second.covered
    return replace(outcome, covered=covered) if outcome.failure is None else outcome


def _only(request: Request, names: Iterable[str]) -> Request:
    return replace(request, questions={name: request.questions[name] for name in names})


def _orders(request: Request, samples: int) -> dict[str, list[tuple[str, ...]]]:
    return {
        name: balanced_orders(question["criteria"], samples)
        for name, question in request.questions.items()
        if question["type"] == "choice"
    }


def _reordered(request: Request, orders: dict[str, list[tuple[str, ...]]], turn: int) -> Request:
    questions = dict(request.questions)
    for name, available in orders.items():
        question = questions[name] = questions[name].copy()
        question["criteria"] = {option: question["criteria"][option] for option in available[turn % len(available)]}
    return replace(request, questions=questions)


async def _ask_all(ask: Ask, requests: Sequence[Request], slot: Slot, prefix: str) -> list[Outcome]:
    if len(requests) == 1:
        return [await ask(requests[0], slot.sub(f"{prefix}0"))]
    # Not a TaskGroup, which would wrap the error that ends a run in an ExceptionGroup.
    tasks = [asyncio.ensure_future(ask(each, slot.sub(f"{prefix}{n}"))) for n, each in enumerate(requests)]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        for task in tasks:
            if task.done():
                task.result()
        return [task.result() for task in tasks]
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise


def _answer(outcome: Outcome, name: str) -> Answer | NoAnswer:
    if outcome.reply is not None:
        return outcome.reply.answers[name]
    # Not the failure's detail, which may echo a state.
    return NoAnswer(outcome.failure.message if outcome.failure else "the call got no reply")


def _partly_failed(answers: _Answers, outcomes: Sequence[Outcome]) -> list[Flag]:
    answered = [name for name, answer in answers.items() if isinstance(answer, Answer)]
    failed = any(isinstance(_answer(outcome, name), NoAnswer) for outcome in outcomes for name in answered)
    return [Flag.SAMPLES_FAILED] if failed else []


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
    options = labels(question, abstain)
    shares = {option: [len(failed) / len(options)] for option in options}
    if len(given) == 1:
        asked, answer = answered[0]
        if answer.probs is None:
            return answer  # One vote is no probability.
        by_label = dict(zip(labels(asked, abstain), answer.probs, strict=True))
        return replace(answer, probs=tuple(by_label[option] for option in options))
    for asked, answer in answered:
        if vote or answer.probs is None:
            shares[answer.label].append(1.0)
        else:
            for option, p in zip(labels(asked, abstain), answer.probs, strict=True):
                shares[option].append(p)
    pooled = answer_from(question, options, [math.fsum(shares[option]) for option in options])
    masses = [answer.label_mass for _, answer in answered if answer.label_mass is not None]
    return replace(pooled, label_mass=math.fsum(masses) / len(masses)) if masses else pooled


def _combined(request: Request, answers: _Answers, outcomes: Sequence[Outcome], flags: Iterable[Flag] = ()) -> Outcome:
    replies = [outcome.reply for outcome in outcomes if outcome.reply is not None]
    # A call that brought no reply reports no usage, which does not make that of the others unknown.
    used = [astuple(each.usage) for each in outcomes if each.reply is not None or each.usage != Usage()]
    usage = Usage(*(None if None in column else sum(column) for column in zip(*used, strict=True)))
    model, *others = dict.fromkeys(name for reply in replies for name in reply.models) or [None]
    flags = frozenset(flags).union(*(reply.flags for reply in replies))
    reply = Reply(answers, model, usage, any(reply.truncated for reply in replies), flags, tuple(filter(None, others)))
    return Outcome(
        reply=reply if replies else None,
        failure=_failure(answers, outcomes),
        body=write_reply(reply, request) if replies else None,
        seconds=sum(outcome.seconds for outcome in outcomes),
        load=max(outcome.load for outcome in outcomes),
        usage=usage,
    )


def _failure(answers: _Answers, outcomes: Sequence[Outcome]) -> Failure | None:
    reasons = [answer.reason for answer in answers.values() if isinstance(answer, NoAnswer)]
    if len(reasons) < len(answers):
        return None
    failures = [outcome.failure for outcome in outcomes if outcome.failure is not None]
    unanswered = Failure("unanswered", "no question was answered", reasons[0])
    return next((failure for failure in failures if failure.cause != "unanswered"), unanswered)
