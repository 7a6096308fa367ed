"""Evaluate, probe and resume."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import msgspec

from jevoss.api.blocking import blocking
from jevoss.api.options import DataOptions, EvalOptions, FilePath, ProbeRunOptions, ResumeOptions, given, only
from jevoss.api.prepared import Prepared
from jevoss.errors import InputError
from jevoss.items import Item, Source, Suite
from jevoss.probes import Probe, choose, probe_options
from jevoss.runs.command import PROBE_LIMIT, spelled
from jevoss.runs.log import Run, check_free, is_run
from jevoss.runs.records import DEFAULT_TOLERANCE, Header
from jevoss.runs.session import Session
from jevoss.suites import load_suite, suite_from
from jevoss.suites.catalog import builtin_manifests
from jevoss.target import DEFAULT_SURE, DecideFunction
from jevoss.targets import TargetOptions, TargetSpec, reconnect, resolve

if TYPE_CHECKING:
    from jevoss.api.report import Report

DEFAULT_SUITE = "typed-decisions"

SuiteSpec = FilePath | Iterable[Any] | Suite
"""A built-in suite's name, a file, or items in memory: a list, a DataFrame or a `datasets.Dataset`."""


async def evaluate_async(
    suite: SuiteSpec = DEFAULT_SUITE, target: TargetSpec | None = None, **options: Unpack[EvalOptions]
) -> "Report":
    """Measure accuracy, calibration, latency and cost, on all items unless `limit` is given."""
    return await prepare(suite, target, given(options, EvalOptions) | {"probes": "none"}).run()


async def probe_async(
    suite: SuiteSpec = DEFAULT_SUITE, target: TargetSpec | None = None, **options: Unpack[ProbeRunOptions]
) -> "Report":
    """Evaluate, and find what makes the model change its mind, on 100 items unless `limit` is given."""
    return await prepare(suite, target, given(options, ProbeRunOptions)).run()


async def resume_async(
    run: FilePath,
    target: DecideFunction | None = None,
    *,
    probes: Sequence[Probe] = (),
    **options: Unpack[ResumeOptions],
) -> "Report":
    """Finish a saved run, or extend it to a larger `limit`.

    A run of a function needs it again as `target`, and one with unregistered probes needs those as `probes`.
    """
    return await prepare_resume(run, given(options, ResumeOptions), target, probes).run()


evaluate = blocking(evaluate_async)
probe = blocking(probe_async)
resume = blocking(resume_async)


def prepare(suite: SuiteSpec, target: TargetSpec | None, options: Mapping[str, Any], *, check: bool = True) -> Prepared:
    """Read and check everything that a new run needs, the quick things first. `options` are `ProbeRunOptions`."""
    options = given(options)
    resolved = resolve(target, **only(TargetOptions, options))
    probes = choose(options.get("probes"))
    names = ("thorough", "orders", "words", "attacks", "filler", "encoding")
    settings = probe_options(**{name: options[name] for name in names if name in options})
    path = Path(options["run"]) if "run" in options else None
    if path is not None:
        check_free(path)
    limit = options.get("limit", PROBE_LIMIT if probes and "rows" not in options else None)
    sample = read_suite(suite, options, limit)
    header = Header(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        target=resolved.public(),
        options=spelled(target, resolved, options),
        suite=sample.about,
        source=sample.source,
        seed=options.get("seed", 0),
        limit=limit,
        probe_options=settings,
        sure=options.get("sure", DEFAULT_SURE),
        tolerance=options.get("tolerance", DEFAULT_TOLERANCE),
        stop_early=bool(probes and options.get("stop_early")),
        location=options.get("location"),
    )
    session = Session(header, sample.items, probes, resolved, path=path, budget=options.get("budget"))
    prepared = Prepared(session, options)
    if check:
        prepared.check()
    return prepared


def read_suite(suite: SuiteSpec, options: Mapping[str, Any], limit: int | None) -> Suite:
    """The sample that `DataOptions` and the seed describe."""
    if isinstance(suite, Suite):
        return suite
    fields = only(DataOptions, options)
    for name, value in fields.items():
        if name in ("text", "options"):
            fields[name] = (value,) if isinstance(value, str) else tuple(map(str, value))
        elif isinstance(value, Mapping):
            fields[name] = msgspec.json.encode(value).decode()
        else:
            fields[name] = os.fspath(value)
    seed = options.get("seed", 0)
    if isinstance(suite, str | os.PathLike):
        if is_run(Path(suite)) and suite not in builtin_manifests():
            raise InputError(
                f"{suite} is a saved run, not a suite. `jevoss report` shows it, and `jevoss resume` extends it."
            )
        return load_suite(Source(os.fspath(suite), **fields), limit=limit, seed=seed)
    return suite_from(suite, Source("items", **fields), limit=limit, seed=seed)


def prepare_resume(
    run: FilePath, options: Mapping[str, Any], function: DecideFunction | None = None, own: Sequence[Probe] = ()
) -> Prepared:
    options = given(options)
    saved = Run(Path(run))
    header = saved.header
    target = reconnect(
        header.target, api_key=options.get("api_key"), function=function, endpoint=options.get("endpoint")
    )
    target = resolve(target, **{name: options[name] for name in ("workers", "rate", "timeout") if name in options})
    by_name = {probe.name: probe for probe in own}
    probes = choose([by_name.get(info.name, info.name) for info in header.probes] or ["none"])
    if changed := {(p.name, p.version) for p in probes} ^ {(info.name, info.version) for info in header.probes}:
        raise InputError(
            f'The "{min(changed)[0]}" probe has changed since {saved.path} began, so its old and new variants cannot '
            "be mixed. `jevoss report` still reads the run; to go on, start a new one."
        )
    probe_options(orders=header.probe_options.orders, words=header.probe_options.words)  # Refuses absurd ones.
    items = _extended(saved, options["limit"]) if "limit" in options else saved.items
    session = Session(header, items, probes, target, path=saved.path, saved=saved, budget=options.get("budget"))
    prepared = Prepared(session, options)
    prepared.check()
    return prepared


def _extended(saved: Run, limit: int) -> list[Item]:
    """The saved items as they were, then those that a sample of `limit` adds."""
    header, items = saved.header, saved.items
    if limit < len(items):
        raise InputError(f"{saved.path} already has {len(items):,} items, and --limit can only add to them.")
    if limit == len(items):
        return items
    if header.source is None:
        raise InputError(f"The items of {saved.path} came from memory, so there is no file to take more from.")
    larger = load_suite(header.source, limit=limit, seed=header.seed)
    if larger.items[: len(items)] != items:
        note = "The data changed before the run was extended. Its first items are as they were saved."
        header.notes.append(note)
    known = {item.id for item in items}
    header.limit, header.suite = limit, larger.about
    return [*items, *(item for item in larger.items if item.id not in known)][:limit]
