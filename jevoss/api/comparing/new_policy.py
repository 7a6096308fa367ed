"""A saved run's replies under a new policy. While the wording stays the same, that needs no request."""

import os
from pathlib import Path

from msgspec import to_builtins
from msgspec.structs import replace

from jevoss.analysis.comparison.alignment import ComparedTarget
from jevoss.analysis.run_reader import read_table
from jevoss.api.candidates import Candidate
from jevoss.errors import InputError, brief
from jevoss.items import Suite
from jevoss.policy.deciding import policy_for
from jevoss.policy.reading import PolicySource
from jevoss.runs.log import Run

_NAME_THE_MODEL = "The model must be asked again, so add its name or URL after the run."


def under_policy(run: Run, source: PolicySource) -> Candidate:
    header, policy = run.header, policy_for(source, run.header.target)
    assert policy is not None
    if header.log and header.log.decided:
        raise InputError(f"A policy had already been applied to the replies in {run.path}. {_NAME_THE_MODEL}")
    suite = Suite(header.suite, run.items, extra_items=run.extra_items)
    original = old.reworded_suite(suite, undo=True) if (old := header.load_policy()) else suite
    wanted = policy.reworded_suite(original)
    pairs = {id(new.questions): (saved, new) for saved, new in zip(suite.items, wanted.items, strict=True)}.values()
    if not any(policy.covered(new.request()) for _, new in pairs):
        cure = " Import the log again with --questions." * bool(header.log and header.log.without_questions)
        raise InputError(
            f"{run.path} asks none of the policy's questions ({brief(', '.join(policy.questions))}).{cure}"
        )
    if any(saved.questions != new.questions for saved, new in pairs):
        raise InputError(f"The policy has a different wording from {run.path}. {_NAME_THE_MODEL}")
    file = os.path.realpath(source) if isinstance(source, str | os.PathLike) else None
    # The policy reads probabilities in its order of the options, which the new items have.
    again = Run(run.path, wanted.items)
    again.extra_items = wanted.extra_items
    again.header = replace(
        header.with_settings(policy=file),
        policy=to_builtins(policy.content),
        repeatable=header.repeatable and bool(file),
    )
    name = Path(file).stem if file else "policy"
    return Candidate(
        [name, f"new-{name}"], run.path, ComparedTarget(name, "run", read_table(again), again.header, again)
    )
