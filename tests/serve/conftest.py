import asyncio
from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal

from jevoss.protocol import Reply, Usage, answer_from, check_request, labels, write_reply
from jevoss.serve import running
from jevoss.targets import resolve


async def steady(body):
    """Each option is half as likely as the one before it by name, wherever it stands."""
    request = check_request(body)
    answers = {}
    for name, question in request.questions.items():
        options = labels(question, request.abstain)
        rank = {option: place for place, option in enumerate(sorted(options))}
        answers[name] = answer_from(question, options, [0.5 ** rank[option] for option in options])
    await asyncio.sleep(0)
    return write_reply(Reply(answers, "steady-1", Usage(12, 3)), request)


@pytest.fixture
def served():
    """Starts a server on a free loopback port, in front of a function or a URL, and returns its URL."""
    with start_blocking_portal() as portal, ExitStack() as stack:

        def start(model=steady, *, key=None, warn=None, budget=None, policy=None, model_name=None, **options):
            server = running(
                resolve(model, model=model_name, **options), port=0, key=key, budget=budget, policy=policy, warn=warn
            )
            return stack.enter_context(portal.wrap_async_context_manager(server))

        yield start


@pytest.fixture
def model():
    return steady
