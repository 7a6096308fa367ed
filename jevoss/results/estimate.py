"""A figure: an estimate with its interval, or the reason why there is none."""

from msgspec import UNSET, UnsetType
from msgspec.structs import asdict

from jevoss.results.base import NameOrPath, Result
from jevoss.results.messages import Code, Message


class Estimate(Result):
    value: float
    low: float
    high: float
    n: int
    """The number of decisions, or of pairs of them."""


class Missing(Result, kw_only=True):
    value: None = None
    reason: Message


Figure = Estimate | Missing


class Loss(Estimate):
    floor: float
    """A lower probability counts as this, so that its logarithm is finite."""


class MissingLoss(Missing, kw_only=True):
    floor: float


class Difference(Estimate):
    """Target b's figure minus target a's. `a` and `b` are their values on the decisions that they share."""

    a: float
    b: float
    better: NameOrPath | None = None
    headline: bool = False
    """Whether it was tested for a winner."""
    withheld: Message | UnsetType = UNSET
    """Why a significant difference names no winner."""


class MissingDifference(Missing, kw_only=True):
    better: None = None
    headline: bool = False


def missing(code: Code, /, **values: object) -> Missing:
    return Missing(reason=Message(code, **values))


def difference_of(estimate: Estimate, a: float, b: float) -> Difference:
    return Difference(**asdict(estimate), a=round(float(a), 10), b=round(float(b), 10))


def figures_by_name(result: Result) -> dict[str, Figure]:
    """The fields that hold a figure, such as those of `Metrics` or `ProbeFigures`."""
    values = {name: getattr(result, name) for name in result.__struct_fields__}
    return {name: value for name, value in values.items() if isinstance(value, Figure)}
