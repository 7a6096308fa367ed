"""The old place of names that are now in `jevoss.backends.base`."""

from jevoss.backends.base import REFUSALS as REFUSALS
from jevoss.backends.base import Ask as Ask
from jevoss.backends.base import Failure as Failure
from jevoss.backends.base import Outcome as Outcome
from jevoss.backends.base import Slot as Slot
from jevoss.backends.base import unanswered as unanswered
