"""From settings to a new run, checked and ready to send."""

import math
import os
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from msgspec import to_builtins
from msgspec.structs import replace

from jevoss.backends import BACKENDS
from jevoss.commands.evaluate.stage import PlannedStage
from jevoss.commands.probe.follow_up import EXTRA_FROM, FollowUpStage
from jevoss.data.items import Item, Source, Suite
from jevoss.data.load import load_suite, suite_from
from jevoss.data.sampling import Sampling
from jevoss.errors import InputError, flag
from jevoss.policy.deciding import policy_for
from jevoss.probes import DEFAULT, Probe, ProbeOptions, choose, probe_options
from jevoss.probes.states import check_field
from jevoss.runs.log import Run, saved_run
from jevoss.runs.rechecked_labels import with_corrections
from jevoss.runs.records import Header
from jevoss.runs.runner import Runner
from jevoss.runs.stage import Stage
from jevoss.runs.writer import check_free
from jevoss.settings import OPTIONS, PROBE_LIMIT, DataSettings, FilePath, Settings
from jevoss.settings.groups import NEW_RUN, TARGET
from jevoss.target import DEFAULT_BACKEND, Target
from jevoss.targets import TARGET_OPTIONS, resolve_target, with_request_fields
from jevoss.targets.specs import absolute, names_function

SuiteSpec = FilePath | Iterable[Any] | Suite
"""A built-in suite's name, a file, a saved run, or items in memory: a list, a DataFrame or a `datasets.Dataset`."""


def prepare(
    suite: SuiteSpec | Run,
    settings: Settings,
    *,
    sure: float | None = None,
    options: ProbeOptions | None = None,
    attack: bool = False,
    last: Sequence[Stage] = (),
    only_labelled: bool = False,
) -> Runner:
    """Read and check everything that a new run needs, the quick things first.

    `sure` replaces the target's own, and `options` those that the settings would read from files. The `last`
    stages follow the usual ones. `only_labelled` leaves out the unlabelled items of a saved run.
    """
    target, probes = resolve_target(settings), [] if attack else probes_of(settings)
    options = options or probe_options(
        **settings.explicit(*ProbeOptions.__struct_fields__, "encoding"), need_target=not attack
    )
    policy, path = policy_for(settings.policy, target), None if settings.run is None else Path(settings.run)
    if path is not None:
        check_free(path)
    settings = _with_limit(settings, probed := bool(probes) or attack)
    sample = read_sample(suite, settings, probed, only_labelled)
    if settings.mix:
        from jevoss.analysis.mix import read_mix
        from jevoss.analysis.table import Decisions

        read_mix(settings.mix, Decisions(sample.items))  # A mistake in it is refused before any request.
    sample = policy.reworded_suite(sample) if policy else sample
    named, target = target, with_request_fields(target, sample.request_fields, settings)
    for name in ("model", "reasoning"):
        if getattr(target, name) != getattr(named, name):
            # The repeat command must name it, since a request that was given inline is saved without it.
            settings = settings.updated(**{name: getattr(target, name)})
    saved, repeatable = _for_saving(settings, target, probes)
    saved = replace(saved, sure=target.fallback_below)
    header = Header(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        target=target.public(),
        settings=saved if sure in (None, saved.sure) else saved.updated(sure=sure),
        repeatable=repeatable,
        suite=sample.about,
        source=sample.source,
        inputs=tuple(dict.fromkeys([*sample.files, *settings.files])),
        probe_options=options,
        policy=to_builtins(policy.content) if policy else None,
    )
    return Runner(header, sample, target, [*stages_for(settings, probes, attack), *last], path=path)


def probes_of(settings: Settings) -> list[Probe]:
    probes = choose(settings.probes)
    return choose([*probes, "rewrite"]) if settings.rewrite else probes


def _with_limit(settings: Settings, sampled: bool) -> Settings:
    default = PROBE_LIMIT if sampled and settings.rows is None else 0
    return replace(settings, limit=default) if settings.limit is None else settings


def read_sample(suite: SuiteSpec | Run, settings: Settings, probed: bool, only_labelled: bool = False) -> Suite:
    """The items that a run with these settings asks."""
    settings = _with_limit(settings, probed)
    sample = read_suite(suite, settings, probed and (settings.limit or 0) >= EXTRA_FROM, only_labelled)
    check_field([item.state for item in sample.items], settings.field)
    return sample


def stages_for(settings: Settings, probes: Sequence[Probe], attack: bool) -> list[Stage]:
    stages: list[Stage] = [planned := PlannedStage(probes, settings.latency)]
    if probes:
        stages.append(FollowUpStage(planned))
    if attack:
        from jevoss.commands.attack.stage import AttackStage

        stages.append(AttackStage())
    if settings.shrink or settings.shrink_budget:
        from jevoss.commands.probe.shrink import DEFAULT_BUDGET, ShrinkStage

        stages.append(ShrinkStage(settings.shrink_budget or DEFAULT_BUDGET))
    return stages


def _for_saving(settings: Settings, target: Target, probes: Sequence[Probe]) -> tuple[Settings, bool]:
    """The settings as a command line would give them, without secrets, and whether any command line can."""
    options = {name: value for name, value in settings.explicit().items() if OPTIONS[name].saved}
    if isinstance(settings.target, Target):
        plain = Target(name="")
        names = (name for name in TARGET_OPTIONS if hasattr(target, name))
        options = {name: value for name in names if (value := getattr(target, name)) != getattr(plain, name)} | options
    # Addresses are taken from the resolved target, which holds no credentials.
    if "target" in options and not is_name(settings.target):
        options |= {"target": None, "endpoint": None}
    if "endpoint" in options:
        # The usual path is left out, unless it is what names the backend.
        path = f"/v1{BACKENDS.get(DEFAULT_BACKEND).route}"
        bare = urlsplit(target.endpoint or "").path == path
        options["endpoint"] = str(target.endpoint).removesuffix(path) if bare else target.endpoint
    if "price" in options and target.price:
        options["price"] = f"{target.price.input:g},{target.price.output:g}"
    if "api_key" in options:
        options["api_key"] = "KEY" if options["api_key"] else None
    options |= {name: absolute(options[name]) for name in ("target", "fallback") if names_function(options.get(name))}
    unnamed = ["target"] if target.function and not options.get("target") else []
    if target.fallback and "fallback" in options and not is_name(options["fallback"]):
        options["fallback"] = target.fallback.endpoint
        unnamed += [] if target.fallback.endpoint else ["fallback"]
    for name, value in options.items():
        if name in DataSettings.__struct_fields__:
            options[name] = None
        elif OPTIONS[name].reads:
            options[name] = os.path.realpath(value) if isinstance(value, str | os.PathLike) else None
            unnamed += [] if options[name] else [name]
        elif isinstance(checked := getattr(target, name, None), int | float):
            options[name] = checked
    chosen = tuple(probe.source or probe.name for probe in probes)
    options["probes"] = None if chosen in ((), DEFAULT) else chosen[1:] or chosen
    options["stop_early"] = (probes and settings.stop_early) or None
    unnamed += [probe.name for probe in settings.probes or () if isinstance(probe, Probe) and not probe.source]
    return replace(Settings().updated(**options), limit=settings.limit), not unnamed


def is_name(spec: object) -> bool:
    return isinstance(spec, str) and "://" not in spec


def read_suite(suite: SuiteSpec | Run, settings: Settings, extra: bool, only_labelled: bool = False) -> Suite:
    """The sample that the settings describe, and with `extra` further items of its rare classes."""
    if isinstance(suite, Suite):
        return suite
    fields, limit = settings.explicit(*DataSettings.__struct_fields__), settings.limit or None
    suite, how = saved_run(suite) or suite, Sampling(limit, settings.seed, extra)
    if isinstance(suite, str | os.PathLike):
        return with_corrections(
            load_suite(
                Source(os.fspath(suite), **fields),
                limit=limit,
                seed=settings.seed,
                extra=extra,
                show_text=not settings.no_text,
            )
        )
    if not isinstance(suite, Run):
        return suite_from(
            suite,
            Source("items", **fields),
            limit=limit,
            seed=settings.seed,
            extra=extra,
            show_text=not settings.no_text,
        )
    from jevoss.runs.replay import replayed_suite

    sample = replayed_suite(suite, Source(str(suite.path), **fields), how, only_labelled=only_labelled)
    return _with_what_replies_show(sample, suite)


def _with_what_replies_show(sample: Suite, run: Run) -> Suite:
    """A replay has other answers and is made today, so its items bring the weights and times of the first run."""
    label_counts, about = {len(item.gold) for item in run.items}, run.header.suite
    if label_counts == {0} or not (len(label_counts) > 1 or run.header.log or about.label_bias):
        return sample  # No need to read the replies.
    from jevoss.analysis.run_reader import read_table
    from jevoss.analysis.sample import why_unfair

    run.header = run.header.with_settings(mix=None)
    decisions, place = read_table(run).decisions, {item.id: at for at, item in enumerate(run.items)}
    bias, weight, time = why_unfair(decisions), decisions.weight, decisions.time

    def completed(item: Item) -> Item:
        at = place[item.id]
        if bias and weight is not None:
            rows = {name: decisions.first[at] + offset for offset, name in enumerate(item.questions)}
            gold = {name: replace(each, weight=float(weight[rows[name]])) for name, each in item.gold.items()}
            item = replace(item, gold=gold)
        return item if time is None or math.isnan(time[at]) else replace(item, time=float(time[at]))

    about = replace(sample.about, label_bias=bias and bias.code.name, has_times=time is not None)
    return replace(sample, about=about, items=list(map(completed, sample.items)))


def run_to_fit(run: Run, settings: Settings) -> Run:
    """A saved run whose answers `tune` or `calibrate` takes as they are."""
    from jevoss.runs.replay import with_usual_wording

    unused = [name for name in settings.given if name in (*NEW_RUN, *TARGET) and name not in ("sure", "mix")]
    if unused:
        names = ", ".join(map(flag, unused))
        raise InputError(f"{run.path} is a saved run, and is used as it is, so it cannot take {names}.")
    run.header = run.header.with_settings(**settings.explicit("mix"))
    return with_usual_wording(run)
