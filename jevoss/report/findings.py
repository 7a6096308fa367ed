"""Findings as a suite: each changed request, labelled with the answer that it should get."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jevoss.errors import InputError
from jevoss.protocol import Request, labels
from jevoss.results.base import to_json
from jevoss.results.messages import Message
from jevoss.results.probe import Finding, LeftOut, ProbeResult
from jevoss.stats.intervals import mean
from jevoss.variants import CUSTOM, REPEAT


class RegressionSuite(NamedTuple):
    items: list[dict[str, Any]]
    """The lines of an items file."""
    left_out: dict[str, int]
    """How many findings make no test, by reason."""

    @property
    def gate(self) -> str | None:
        """The gate that passes only when every item is right.

        A gate reads the lower end of an interval, which never reaches 1. This is that end for a perfect score.
        """
        if not (size := len(self.items)):
            return None
        scale = 10 ** (len(str(size)) + 1)
        return f"accuracy>={math.floor(mean(np.ones(size, bool), np.arange(size)).low * scale) / scale:g}"


def regression_suite(findings: list[Finding], probes: Mapping[str, ProbeResult]) -> RegressionSuite:
    items, left_out = [], Counter[str]()
    for finding in findings:
        request = _request(finding)
        renamed = {original: label for label, original in finding.back.items()}
        label = renamed.get(finding.baseline, finding.baseline)
        reason = _why_no_test(finding, probes.get(finding.probe))
        if reason or label not in labels(request.questions[finding.question], request.abstain):
            left_out[str(Message(reason or LeftOut.NO_RIGHT_ANSWER))] += 1
            continue
        item = {
            "id": "/".join((finding.probe, finding.variant, finding.item, finding.question)),
            "tags": [f"probe:{finding.probe}"],
            "state": request.state,
            "questions": request.questions,
            "targets": {finding.question: {"label": label}},
            "lang": request.language,
            "abstain": request.abstain or None,
        }
        items.append({key: value for key, value in item.items() if value is not None})
    return RegressionSuite(to_json(items), dict(left_out))


def _request(finding: Finding) -> Request:
    """The shrunk request, unless it lost part of the record.

    The weak model decided which parts matter, and it may be right for the wrong reason. The label could then be
    untrue of what is left, and a better model would fail the test.
    """
    if finding.request is None or finding.baseline_request is None:
        raise InputError("A suite of findings holds their states, and this report has had its text removed.")
    shrunk = finding.shrunk
    # Any sentence of a rewrite may be part of the record, even one that has no counterpart in the baseline.
    if shrunk and shrunk.baseline_request.state == finding.baseline_request.state and finding.probe != "rewrite":
        return shrunk.request
    return finding.request


def _why_no_test(finding: Finding, probe: ProbeResult | None) -> LeftOut | None:
    """Why fixing the weakness would not make this finding pass, or why it might pass by chance."""
    if probe is None:  # It is an attack's, and has had its retests.
        maybe_noise = LeftOut.MAYBE_NOISE if finding.reproduced is False else None
        return LeftOut.OWN_SENTENCE if finding.probe == CUSTOM else maybe_noise
    if probe.event == "sure":
        return LeftOut.NO_RIGHT_ANSWER
    if finding.gold not in (None, finding.baseline):
        return LeftOut.WRONG_BEFORE
    likely_real = probe.verdict == "weak" or not probe.figures.noise.value
    real = likely_real if finding.reproduced is None else finding.reproduced
    return None if real and finding.probe != REPEAT else LeftOut.MAYBE_NOISE
