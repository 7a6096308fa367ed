"""The old place of names that are now in `jevoss.targets.specs`."""

from jevoss.targets.specs import split_backend as split_backend
