"""What `--shrink` leaves in a run folder."""

from pathlib import Path

import msgspec
from msgspec import Struct

from jevoss.errors import InputError
from jevoss.protocol import Request, check_questions

SHRUNK = "shrunk.json"


class Shrunk(Struct, frozen=True):
    """The smallest pair of requests that repeats confirmed. Sizes are bytes of the changed request's JSON."""

    request: Request
    baseline_request: Request
    size: int
    original_size: int
    probability: float | None
    baseline_probability: float | None
    finished: bool
    """False when the requests ran out, or noise forced a step back, so that a smaller pair may exist."""

    def __post_init__(self) -> None:
        for request in (self.request, self.baseline_request):
            check_questions(request.questions)


class Checked(Struct, frozen=True):
    """The result for one finding. One that reproduced and could lose nothing has no `shrunk`."""

    reproduced: bool
    shrunk: Shrunk | None = None


def read_shrunk(run: Path) -> dict[str, Checked]:
    """By finding's id."""
    try:
        return msgspec.json.decode((run / SHRUNK).read_bytes(), type=dict[str, Checked])
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(
            f"{run / SHRUNK} cannot be read: {error}. If you delete that file, the run can still be read."
        ) from None
