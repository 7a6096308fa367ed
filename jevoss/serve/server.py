"""The old place of names that are now in `jevoss.serve`."""

from jevoss.serve import serve as serve
