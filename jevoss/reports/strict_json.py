"""The report as JSON: no NaN, and only ASCII, so that it is safe in any terminal and any locale."""

import json
from collections.abc import Iterable
from typing import Any

import msgspec

from jevoss.reports.files import Subject
from jevoss.results.base import to_json


def dumps(data: Any) -> str:
    return msgspec.json.format(json.dumps(data, allow_nan=False)) + "\n"


def render(subject: Subject) -> Iterable[str]:
    return [dumps(to_json(subject.result))]
