"""`jevoss eval`, and how any command prepares, sends, resumes and reports a run."""
