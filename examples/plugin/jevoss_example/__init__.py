"""An example of a jevoss plugin: one probe and one backend."""
