"""The old place of names that are now in `jevoss.scheduler`."""

from jevoss.scheduler import Client as Client
