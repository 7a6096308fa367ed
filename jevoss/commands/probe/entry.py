"""Evaluate, and find what makes the model change its mind."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import msgspec

from jevoss.commands.base import SUITE, Command
from jevoss.commands.blocking import blocking
from jevoss.commands.evaluate.entry import PlannedRun
from jevoss.commands.evaluate.preparing import SuiteSpec, prepare, probes_of, read_sample
from jevoss.errors import InputError, flag
from jevoss.notices import tell
from jevoss.probes import ProbeOptions, check_skipped, probe_options
from jevoss.project import with_project
from jevoss.report.figures import count
from jevoss.report.outputs import VARIANTS, writing
from jevoss.runs.plan import practice_items
from jevoss.settings import Settings
from jevoss.settings.groups import COMMON_DATA, COMMON_TARGET, NEW_RUN, PROBING, REPORTING, SHRINKING, TARGET, WRAPPERS
from jevoss.targets import TargetSpec

if TYPE_CHECKING:
    from jevoss.report.report import Report


def plan(suite: SuiteSpec | None, settings: Settings) -> PlannedRun | None:
    if settings.variants:
        _save_variants(Path(settings.variants), suite, settings)
        return None
    data, settings = with_project("probe", suite, settings)
    return PlannedRun("probe", prepare(data, settings), settings)


def _save_variants(path: Path, suite: SuiteSpec | None, settings: Settings) -> None:
    if unused := settings.explicit(*REPORTING, *SHRINKING, *WRAPPERS, "run", "dry_run"):
        raise InputError(f"--variants writes the states and asks no model, so it cannot take {flag(min(unused))}.")
    data, settings = with_project("probe", suite, settings)
    probes, sample = probes_of(settings), read_sample(data, settings, probed=True)
    check_skipped(sample.items, probes)
    options, written = probe_options(**settings.explicit(*ProbeOptions.__struct_fields__, "encoding")), 0
    with writing(path, VARIANTS, [*sample.files, *settings.files]) as draft, draft.open("wb") as file:
        for item in practice_items(sample.items, probes, settings.seed, options):
            file.write(msgspec.json.encode(item) + b"\n")
            written += 1
        if not written:
            raise InputError("There are no variants to write: the items have no labels, or these probes skip them.")
    used = sample.about.skipped + len(sample.items)
    others = f"with --skip {used}" if used < sample.about.size else "from other data"
    tell(
        f"Wrote {count(written, 'variant')} of {count(len(sample.items), 'item')} to {path}. Nothing was sent.",
        f"If you train on them, test on other items, {others}.",
        "Test with your own --filler too, since a gain on ours may not carry over.",
    )


COMMAND = Command[Settings](
    plan,
    (SUITE,),
    takes=(*NEW_RUN, *TARGET, *PROBING, "stop_early", "variants", *SHRINKING, *REPORTING),
    common=(*COMMON_DATA, *COMMON_TARGET, "policy", "probes", "limit", "out", "require", "dry_run"),
)


@COMMAND.keywords
async def probe_async(suite: SuiteSpec | None = None, target: TargetSpec | None = None, **options: Any) -> "Report":
    """Evaluate, and find what makes the model change its mind, on 100 items unless `limit` is given.

    With `variants`, this only writes that file, and returns None.
    """
    planned = plan(suite, COMMAND.settings(options | {"target": target}))
    return cast("Report", planned and await planned.run())


probe = blocking(probe_async)
