"""A report as one page that needs nothing else."""

from jevoss.reports.html.page import framed, render

__all__ = ["framed", "render"]
