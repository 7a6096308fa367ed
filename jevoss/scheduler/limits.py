"""The old place of names that are now in `jevoss.scheduler.scheduler`."""

from jevoss.scheduler.scheduler import LONG_STREAK as LONG_STREAK
from jevoss.scheduler.scheduler import STREAK as STREAK
from jevoss.scheduler.scheduler import FailureStreak as FailureStreak
from jevoss.scheduler.scheduler import RunLimits as RunLimits
from jevoss.scheduler.scheduler import StopError as StopError
