"""The old place of names that are now in `jevoss.targets.specs`."""

from jevoss.targets.specs import absolute as absolute
from jevoss.targets.specs import load_function as load_function
from jevoss.targets.specs import names_function as names_function
