"""Whether the evidence points to the model or to the traffic."""

from collections.abc import Sequence

from jevoss.analysis.drift.calls import Calls
from jevoss.analysis.drift.detection import FALSE_ALARMS, Detection
from jevoss.analysis.drift.periods import Periods
from jevoss.analysis.drift.same_requests import paired_change
from jevoss.results.drift import OF_REPLIES, Cause, Change, Evidence, What
from jevoss.results.messages import Message
from jevoss.stats.intervals import Level

_SIGNS: dict[What, Evidence] = {
    "model": Evidence.MODEL_NAME,
    "same requests": Evidence.OTHER_ANSWERS,
    "length": Evidence.LENGTH,
    "length spread": Evidence.LENGTH,
    "questions": Evidence.QUESTIONS,
    "wording": Evidence.QUESTIONS,
    "wording length": Evidence.QUESTIONS,
}
_OF_TRAFFIC = (Evidence.LENGTH, Evidence.QUESTIONS, Evidence.SAME_REQUESTS_STILL)
_FROM_SAME_REQUESTS = (Evidence.OTHER_ANSWERS, Evidence.SAME_REQUESTS_MOVED, Evidence.SAME_REQUESTS_STILL)
_MOST_PAIRED = 5


def cause_of(
    calls: Calls, periods: Periods, changes: Sequence[Change], detections: Sequence[Detection], policies_differ: bool
) -> Cause:
    signs = dict.fromkeys(_SIGNS[change.what] for change in changes if change.what in _SIGNS)
    evidence = [Message(sign) for sign in (*signs, *[Evidence.POLICY] * policies_differ)]
    if Evidence.OTHER_ANSWERS not in signs:
        evidence += _from_same_requests(calls, periods, detections)
    traffic = [sign.code in _OF_TRAFFIC for sign in evidence]
    # Longer states or new questions do not clear the model, which may have changed at the same time.
    paired = any(sign.code in _FROM_SAME_REQUESTS for sign in evidence)
    return Cause(
        points_to="unknown" if not traffic else "traffic" if all(traffic) else "both" if any(traffic) else "model",
        evidence=evidence,
        settled=paired or not any(change.what in OF_REPLIES for change in changes),
        replay=[],
    )


def _from_same_requests(calls: Calls, periods: Periods, detections: Sequence[Detection]) -> list[Message]:
    """They clear the model only if they rule out half of each of the clearest changes."""
    clearest = sorted((d for d in detections if d.change.what in OF_REPLIES), key=lambda d: -d.strength)[:_MOST_PAIRED]
    still = []
    for detection in clearest:
        paired = paired_change(calls, periods, detection, Level(FALSE_ALARMS / 2 / len(clearest)))
        if paired is None:
            continue
        size = detection.change.estimate.value
        least, most = sorted((paired.low / size, paired.high / size))
        if least > 0:
            return [Message(Evidence.SAME_REQUESTS_MOVED, requests=paired.n)]
        if most < 0.5:
            still.append(paired.n)
    return [Message(Evidence.SAME_REQUESTS_STILL, requests=min(still))] if still and len(still) == len(clearest) else []
