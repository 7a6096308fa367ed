"""Compare saved runs, decisions files and live targets: on one suite, or as a table of models by suites."""

import os
from collections.abc import Iterable, Mapping, Sequence

from jevoss.api.blocking import blocking as blocking
from jevoss.api.candidates import CandidateSpec
from jevoss.api.comparing.gathering import gather_candidates, span_suites
from jevoss.api.comparing.new_policy import under_policy
from jevoss.api.comparing.one_suite import PlannedComparison
from jevoss.api.comparing.table import PlannedTable
from jevoss.api.preparing import SuiteSpec
from jevoss.api.project.comparing import comparison_with_project as comparison_with_project
from jevoss.api.report import Report as Report
from jevoss.items import Suite
from jevoss.settings import Settings
from jevoss.settings import keywords as keywords
from jevoss.settings import parse_settings as parse_settings
from jevoss.suites.catalog import builtin_manifests


def plan_comparison(
    specs: Sequence[CandidateSpec], suites: Sequence[SuiteSpec], settings: Settings
) -> PlannedComparison | PlannedTable:
    candidates = gather_candidates(specs, settings.encoding)
    if (
        settings.policy is not None
        and not suites
        and len(candidates) == 1
        and (saved := candidates[0].saved)
        and saved.run
    ):
        candidates.append(under_policy(saved.run, settings.policy))
        return PlannedComparison(candidates, settings.updated(policy=None), new_policy=True)
    if len(suites) > 1 or span_suites(candidates):
        return PlannedTable(candidates, suites, settings)
    return PlannedComparison(candidates, settings.updated(suite=suites[0] if suites else None))


def listed_suites(settings: Settings) -> list[SuiteSpec]:
    """A list of items, rows or texts is one suite, and any other list holds several."""
    given = settings.suite
    if not (isinstance(given, list | tuple) and given and all(map(_may_be_suite, given))):
        return [] if given is None else [given]
    # Texts need a question, and so may files. A list of files may have a mistake in one name.
    if all(isinstance(entry, str) for entry in given) and settings.explicit("question", "questions"):
        builtin = builtin_manifests()
        exists = [entry in builtin or os.path.isfile(entry) for entry in given]  # noqa: PTH113 (never raises)
        if not (any(exists) and all(known or " " not in entry for known, entry in zip(exists, given, strict=True))):
            return [given]
    return list(given)


def _may_be_suite(entry: object) -> bool:
    return isinstance(entry, os.PathLike | Suite | Iterable) and not isinstance(entry, Mapping)
