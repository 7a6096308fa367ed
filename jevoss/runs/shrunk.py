"""What `--shrink` leaves in a run folder."""

from pathlib import Path

import msgspec
from msgspec import Struct

from jevoss.errors import InputError
from jevoss.results.probe import ShrunkPair

SHRUNK = "shrunk.json"


class Checked(Struct, frozen=True):
    """The result for one finding. One that reproduced and could lose nothing has no `shrunk`."""

    reproduced: bool
    shrunk: ShrunkPair | None = None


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
