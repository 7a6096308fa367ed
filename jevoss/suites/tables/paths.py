"""These now live in `jevoss.suites.tables.cells`."""

from jevoss.suites.tables.cells import keys_along as keys_along
from jevoss.suites.tables.cells import split_path as split_path
