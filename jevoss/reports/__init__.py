"""A JSON report, for people and other programs.

Each kind of report (`run`, `compare`, `calibrate`) has a module in `words` for its sentences, one in `sections` for its
tables and plots, and one in `terminal`. The page, Markdown and JUnit are drawn from the first two, through `outline`.
"""
