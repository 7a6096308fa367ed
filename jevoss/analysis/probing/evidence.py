"""The name under which comparisons read the error rate."""

from jevoss.analysis.probing.slice_tests import FALSE_ALARMS as FALSE_ALARMS
