"""These now live in `jevoss.logs.importer`."""

from jevoss.logs.importer import with_usual_group as with_usual_group
