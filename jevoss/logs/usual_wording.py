"""These now live in `jevoss.logs.replay`."""

from jevoss.logs.replay import with_usual_wording as with_usual_wording
