"""`tune --writer`: a chat model's rewordings, asked through a scheduler of its own and kept in the run's log."""

from typing import Any

from msgspec.structs import replace

from jevoss.analysis.tuning.descriptions import with_descriptions
from jevoss.backends.calls import Slot
from jevoss.backends.chat.rewriting import RewriteRequest, output_limit, rewrite_in
from jevoss.backends.prices import estimate_cost, pricer
from jevoss.protocol import Question, Usage, labels
from jevoss.runs.stage import Context
from jevoss.scheduler.client import Client
from jevoss.stages.wordings import digest
from jevoss.target import Target

_EVIDENCE_CHARACTERS = 40_000
_SECONDS_TO_WRITE = 600


class ChatWriter:
    def __init__(self, context: Context, target: Target) -> None:
        self.client = Client(
            replace(target, mode="single", fallback=None, timeout=max(target.timeout, _SECONDS_TO_WRITE))
        )
        self.client.log_to(context)
        self.failures = 0

    def estimate(self, question: Question, calls: int) -> float | None:
        """Dollars for that many rewordings."""
        target, output = self.client.target, output_limit(RewriteRequest("", {"question": question}))
        reading = estimate_cost(target, calls, calls * (_EVIDENCE_CHARACTERS + len(str(question))))
        return None if reading is None else reading + calls * (pricer(target)(None, Usage(0, output)) or 0)

    async def rewrite(self, question: Question, evidence: dict[str, Any]) -> Question | None:
        request = RewriteRequest(evidence, {"question": question})
        # The log's reader bills a part of a request, and does not read it as an answer.
        outcome = await self.client.call(request, Slot(0, f"write-{digest(request)}:", "/call"))
        if (rewrite := rewrite_in(outcome.body)) is None:
            self.failures += 1
            return None
        texts = {option.name: text for option in rewrite.options if (text := option.description.strip())}
        written = with_descriptions(
            question, {label: texts[label] for label in labels(question) if label in texts}, keep=False
        )
        return written | {"instructions": text} if (text := rewrite.instructions.strip()) else written
