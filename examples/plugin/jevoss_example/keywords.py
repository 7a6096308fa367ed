"""A backend: pick the option whose name and description share the most words with the state."""

import json
import re

from jevoss import Backend, InputError, Request, Sent


def words(content: object) -> set[str]:
    return set(re.findall(r"[^\W_]+", str(content).lower()))


class Keywords(Backend):
    def check(self, request: Request) -> None:
        if any(question["type"] != "choice" for question in request.questions.values()):
            raise InputError("the keywords backend answers only choice questions")

    async def send(self, request: Request) -> Sent:
        state, answers = words(request.state), {}
        for name, question in request.questions.items():
            best = max(question["criteria"].items(), key=lambda option: len(state & words(option)))
            answers[name] = {"type": "choice", "choice": best[0]}
        return Sent(json.dumps({"model": "keywords-1", "answers": answers}).encode())
