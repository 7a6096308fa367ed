"""The actions that a server's policy wrote into its replies, in a run that does not hold that policy."""

import msgspec
import numpy as np

from jevoss.analysis.table import Decisions
from jevoss.protocol import ACTION
from jevoss.results.evidence import is_enough
from jevoss.runs.log import Run
from jevoss.stats.arrays import Flags

_MARK = f'"{ACTION}":'.encode()


def logged_actions(run: Run, decisions: Decisions, *, throughout: bool = False) -> Flags | None:
    """Whether each decision was acted on. None if the replies do not say, or with `throughout`, if many do not."""
    log = run.header.log
    if log and not log.decided:
        return None
    acted = np.zeros(len(decisions.item), bool)
    replies = silent = 0
    for _, records in run.record_batches(len(decisions.items)):
        for record in (each for each in records if each.reply and not (each.key or each.part or each.discarded)):
            # A run that jevoss sent asked one server, so its first reply speaks for all.
            has_action = _MARK in bytes(record.reply)
            if not (has_action or replies or log):
                return None
            replies += 1
            silent += throughout and not has_action
            answers = msgspec.json.decode(record.reply).get("answers")
            for name, (offset, _, _) in decisions.layouts[record.item].items() if isinstance(answers, dict) else ():
                answer = answers.get(name)
                acted[decisions.first[record.item] + offset] = isinstance(answer, dict) and answer.get(ACTION) == "act"
    return acted if is_enough(replies - silent, replies) else None
