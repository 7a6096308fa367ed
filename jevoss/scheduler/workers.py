"""The old place of names that are now in `jevoss.scheduler`."""

from jevoss.scheduler import for_each as for_each
