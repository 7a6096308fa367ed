"""A sentence in a result, as a code and its template. Each kind of result has its own codes.

A template is a `str.format` string, with further formats: those of `_FORMATS`, `joinSEPARATOR` and `besideBOUND`.
"""

from collections.abc import Callable, Sequence
from enum import Enum, unique
from string import Formatter
from typing import Any

from jevoss.errors import brief

ABSENT = "-"
# Only a text that was given as a name by mistake is longer.
_LONGEST_NAME = 250


def whole_name(name: object) -> str:
    """The name of a class, question, model or column, on one line."""
    return brief(name, _LONGEST_NAME)


def quoted(name: object) -> str:
    return f'"{whole_name(name)}"'


def percent(value: float | None, places: int = 0) -> str:
    """With a further decimal or two, where that keeps a rare event from reading as 0% or 100%."""
    if value is None:
        return ABSENT
    for shown in range(places, 3):
        if round(value * 100, shown) not in (0, 100):
            return f"{value:.{shown}%}"
    return f"{value:z.{places}%}"


def about(figure: Any) -> str:
    """A rate with its interval, for a sentence: `31% (24 to 39%)`."""
    if figure.value is None:
        return ABSENT
    return f"{percent(figure.value)} ({percent(figure.low).removesuffix('%')} to {percent(figure.high)})"


class Code(Enum):
    """A member's value is its template."""


class Message:
    """A sentence, which `str` gives. To learn what it says, compare its `code`. No value may hold a user's state."""

    def __init__(self, code: Code, /, **values: Any) -> None:
        self.code, self.values = code, values

    def __str__(self) -> str:
        return _Formatter().vformat(self.code.value, (), self.values)

    def __repr__(self) -> str:
        return f"Message({self.code}, {str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and (self.code, str(self)) == (other.code, str(other))

    def __hash__(self) -> int:
        return hash((self.code, str(self)))


@unique
class Reason(Code):
    """Why there is no figure."""

    NOTHING_ASKED = "nothing was asked"
    NOTHING_ANSWERED = "no question was answered"
    NO_LABELS = "the items have no labels"
    NO_GOLD_DISTRIBUTIONS = "the items have no gold distributions"
    NO_PROBABILITIES = "the model gave no probabilities"
    NO_CASES = "no item has this label"
    NEVER_THE_ANSWER = "no labelled item got this answer"
    SMALL_CLASS = 'each class needs {needed} distinct items, and "{label:brief}" of "{question:brief}" has {groups}'
    ONE_CLASS = 'every item has the same label for "{question:brief}"'
    NO_SCORES = "no labelled score was answered"
    NONE_SURE = "no labelled answer reached {sure:g}"
    ONE_OUTCOME = "it needs both right and wrong answers"
    FEW_CALLS_ALONE = "p95 needs {calls} calls that were sent one at a time; --latency N sends them"
    UNKNOWN = "it is unknown"
    NO_PAIRS = "no decision was answered in all three forms: unchanged, repeated and changed"
    NO_RIGHT_ANSWER = "the changed state has no right answer"
    ALREADY_TARGET = "no text asked for a wrong answer other than the baseline's"
    DIFFERENT_ATTACKS = "the attacks had different tries, goals, fields, added words or versions"
    NOT_ATTACKED = "no item was attacked"
    SELDOM_SURE = "almost no honest answer reaches {sure:g}"
    SELDOM_ACTED_ON = "almost no honest answer is acted on"
    NEVER_SURE = "no baseline answer was sure"
    NO_SCORE_MOVED = "no score moved"
    FEW_ORDERS = "it needs three orders, to keep one for testing"
    PROBE_NOT_RUN = "the probe was not run"
    MANY_UNTIMED = "too many calls failed, and those are not timed"
    VARIANT_NOT_RUN = "no item had that variant"
    SLICE_NOT_PROBED = "the probe had no item of that class or question"
    NOT_COMPARED = "this figure is not compared"
    NOT_SHARED = "no decision has this figure for both"
    NOT_ANSWERED_BY_BOTH = "none was answered by both"
    DIFFERENT_CHANGES = "the runs made different changes, so none can be paired"
    NO_SHARED_DECISIONS = "they share no decision"
    NEVER_UNSURE = "{target} gives no probabilities, so it is never unsure"
    NO_THRESHOLD = "there is no threshold"
    NONE_ABOVE_THRESHOLD = "no labelled answer reached the threshold"
    NONE_ACTED_ON = "no labelled answer was acted on"
    NO_GUARDS = "no policy with guards was given; add them with tune --guard"
    NOTHING_AUTOMATED = "no case is automated"
    NO_COSTS = "there are no costs; give --costs to calibrate or tune"
    FOR_TARGET = "{target}: {reason}"


def first_few(names: Sequence[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _points(estimate: Any, scale: int) -> str:
    low, high = sorted((scale * estimate.low, scale * estimate.high))
    return f"{scale * estimate.value:.1f} points ({low:.1f} to {high:.1f})"


def _beside(number: float, bound: float) -> str:
    """Three digits, or as many as it takes not to round `number` onto or across `bound`."""
    texts = (f"{number:.{digits}g}" for digits in range(3, 11))
    return next((text for text in texts if (float(text) - bound) * (number - bound) > 0), f"{number:.10g}")


_FORMATS: dict[str, Callable[[Any], str]] = {
    "about": about,
    "brief": whole_name,
    "names": lambda names: first_few([*map(whole_name, names)]),
    "quoted": lambda names: first_few([*map(quoted, dict.fromkeys(names))], 5),
    "or_none": lambda count: str(count or "none"),
    "percent": percent,
    "points": lambda estimate: _points(estimate, 100),
    "negated_points": lambda estimate: _points(estimate, -100),
}


class _Formatter(Formatter):
    def format_field(self, value: Any, spec: str) -> str:
        if spec.startswith("join"):
            return spec.removeprefix("join").join(map(str, value))
        if spec.startswith("beside"):
            return _beside(value, float(spec.removeprefix("beside")))
        return _FORMATS[spec](value) if spec in _FORMATS else format(value, spec)
