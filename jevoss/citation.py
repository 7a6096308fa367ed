"""How to cite jevoss and the work that it builds on. CITATION.cff says the same."""

from jevoss.version import __version__

# Doubled braces keep a title's capitals, and stop a name that is not a person's from being split.
BIBTEX: str = """\
@software{jevoss2027,
  author  = {{the jevoss contributors}},
  title   = {{jevoss: Accuracy, Calibration and Robustness Checks for Typed Decision Models}},
  year    = {2027},
  version = {VERSION}
}

@software{kaya2026jevoss,
  author = {Kaya, Mert},
  title  = {{JevOss: Open Evaluation Toolkit for Jev-Type Decision Models}},
  year   = {2026},
  url    = {https://github.com/mertkayacs/jevoss}
}

@software{kungie2026haikudecides,
  author = {{Kungie}},
  title  = {{haiku-decides}},
  year   = {2026},
  url    = {https://github.com/Kungie/haiku-decides}
}

@software{stas2026decisionbench,
  author = {{stas4000}},
  title  = {{decisionbench}},
  year   = {2026},
  url    = {https://github.com/stas4000/decisionbench}
}
""".replace("VERSION", __version__)
