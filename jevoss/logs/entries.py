"""These now live in `jevoss.logs.layout`."""

from jevoss.logs.layout import LogSpec as LogSpec
