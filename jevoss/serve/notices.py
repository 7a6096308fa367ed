"""What the server's owner should hear about. There is no report to put it in, so each is said once as it arises."""

from collections.abc import Callable, Iterable

from jevoss.backends.calls import Outcome
from jevoss.policy.calibration import parse_calibration
from jevoss.policy.deciding import Policy
from jevoss.policy.mismatches import mismatches
from jevoss.protocol import Answer, Request
from jevoss.target import Target

# Callers choose question ids, so what is remembered and said has to be bounded.
MAX_REMEMBERED = 64


class Notices:
    def __init__(self, target: Target, warn: Callable[[str], None], policy: Policy | None) -> None:
        self._policy = policy
        self._target = target
        self._warn = warn
        self._said: set[str] = set()
        self._models: set[str] = set()
        self._questions: set[str] = set()

    def say(self, notices: Iterable[str]) -> None:
        for notice in _unseen(self._said, notices, 4 * MAX_REMEMBERED):
            self._warn(notice)

    def observe(self, request: Request, outcome: Outcome) -> None:
        target, reply = self._target, outcome.reply
        if outcome.failure is not None and outcome.failure.cause in ("denied", "unreachable"):
            self.say([f"The model cannot be asked: {outcome.failure.message}."])
        if outcome.covered is not None:
            self.say([f"One of the models failed, and another model's answer is used: {outcome.covered.message}."])
        if reply is not None and reply.flags:
            self.say(flag.warning() for flag in sorted(reply.flags))
        if reply is not None and self._policy:
            self.say(map(str, self._policy.mismatches(filter(None, [reply.model]), [request], target.mode)))
        if reply is None or not (target.calibration or target.fallback):
            return
        if any(isinstance(answer, Answer) and answer.probs is None for answer in reply.answers.values()):
            self.say(
                [
                    "Some answers have no probability, so they can be neither calibrated nor found unsure. "
                    "--mode sampled gives them one."
                ]
            )
        if target.calibration:
            models = _unseen(self._models, filter(None, [reply.model]))
            questions = [(name, request.questions[name]) for name in _unseen(self._questions, request.questions)]
            if models or questions:
                self.say(map(str, mismatches(parse_calibration(target.calibration), models, questions)))


def _unseen(seen: set[str], names: Iterable[str], most: int = MAX_REMEMBERED) -> list[str]:
    new = [name for name in dict.fromkeys(names) if name not in seen][: most - len(seen)]
    seen.update(new)
    return new
