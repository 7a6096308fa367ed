"""Findings as a suite: each changed request, labelled with the answer that it should get."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from jevoss.analysis.arrays import Json
from jevoss.analysis.intervals import FIXED, mean
from jevoss.errors import InputError
from jevoss.protocol import labels
from jevoss.variants import REPEAT


class Regression(NamedTuple):
    items: list[Json]
    left_out: dict[str, int]
    """How many findings make no test, by reason."""

    @property
    def gate(self) -> str | None:
        """The gate that passes only when every item is right.

        A gate reads the lower end of an interval, which never reaches 1. This is that end for a perfect score.
        """
        size = len(self.items)
        if not size:
            return None
        low = mean(np.ones(size, bool), np.arange(size), FIXED, "")["low"]
        scale = 10 ** (len(str(size)) + 1)
        return f"accuracy>={math.floor(low * scale) / scale:g}"


def regression(report: Json) -> Regression:
    if "findings" not in report:
        raise InputError("Findings come from `jevoss probe`, and this report has none to save.")
    items, left_out = [], Counter[str]()
    for finding in report["findings"]:
        if finding["request"] is None:
            raise InputError("A suite of findings holds their states, and this report has had its text removed.")
        request = _request(finding)
        question, abstain = finding["question"], request.get("abstain", False)
        forth = {own: renamed for renamed, own in finding["back"].items()}
        label = forth.get(finding["baseline"], finding["baseline"])
        if reason := _unfit(finding, report["probes"][finding["probe"]]):
            left_out[reason] += 1
        elif label not in labels(request["questions"][question], abstain):
            left_out["with no right answer"] += 1
        else:
            items.append(
                {
                    "id": "/".join(finding[key] for key in ("probe", "variant", "item", "question")),
                    "tags": [f"probe:{finding['probe']}"],
                    "state": request["state"],
                    "questions": request["questions"],
                    "targets": {question: {"label": label}},
                }
                | ({"lang": request["language"]} if "language" in request else {})
                | ({"abstain": True} if abstain else {})
            )
    return Regression(items, dict(left_out))


def _request(finding: Json) -> Json:
    """The shrunk request, unless it lost part of the record.

    The weak model decided which parts matter, and it may be right for the wrong reason. The label could then be
    untrue of what is left, and a better model would fail the test.
    """
    shrunk = finding["shrunk"]
    whole = shrunk and shrunk["baseline_request"]["state"] == finding["baseline_request"]["state"]
    request: Json = (shrunk if whole else finding)["request"]
    return request


def _unfit(finding: Json, probe: Json) -> str | None:
    """Why mending the weakness would not make this case pass, or why it might pass by luck."""
    if probe["event"] == "sure":
        return "with no right answer"
    if finding["gold"] not in (None, finding["baseline"]):
        return "wrong before the change"
    likely_real = probe["verdict"] == "weak" or not probe["noise"]["value"]
    real = likely_real if finding["reproduced"] is None else finding["reproduced"]
    return None if real and finding["probe"] != REPEAT else "that may be noise"
