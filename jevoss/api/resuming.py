"""From a saved run to one that goes on, or grows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from msgspec.structs import replace

from jevoss.api.corrections import with_corrections
from jevoss.api.preparing import read_suite, stages_for
from jevoss.backends import FUNCTION_BACKEND
from jevoss.errors import InputError, brief
from jevoss.items import Suite
from jevoss.probes import Probe, choose, probe_options
from jevoss.runs.command import shell_line, short_path
from jevoss.runs.labels import read_labels
from jevoss.runs.log import Run
from jevoss.runs.records import Header
from jevoss.runs.runner import Runner
from jevoss.settings import FilePath, Settings
from jevoss.settings.data import DataSettings
from jevoss.stages.follow_up import EXTRA_FROM
from jevoss.target import DecideFunction, Target
from jevoss.targets import reconnect, resolve
from jevoss.targets.functions import load_function, names_function


def prepare_resume(run: FilePath, settings: Settings, unregistered: Sequence[Probe] = ()) -> Runner:
    saved = Run(Path(run))
    header = saved.header
    if header.log:
        raise InputError(
            f"{saved.path} holds logged calls, so there is nothing to finish. "
            f"To send them to a model: {shell_line('jevoss', 'compare', saved.path)} TARGET"
        )
    function = _function_again(header, settings.target)
    target = reconnect(header.target, api_key=settings.api_key, function=function, endpoint=settings.endpoint)
    target = resolve(target, **settings.explicit("workers", "rate", "timeout"))
    by_name = {probe.name: probe for probe in unregistered}
    probes = choose([by_name.get(info.name, info.name) for info in header.probes] or ["none"])
    if changed := {(p.name, p.version) for p in probes} ^ {(info.name, info.version) for info in header.probes}:
        raise InputError(
            f'The "{min(changed)[0]}" probe has changed since {saved.path} began, so its old and new variants cannot '
            "be mixed. `jevoss report` can still read the run. To continue, start a new one."
        )
    probe_options(orders=header.probe_options.orders, words=header.probe_options.words)  # Refuses absurd ones.
    header, suite = _extended(saved, settings.limit)
    stages = stages_for(settings, probes, header.attack is not None)
    if header.tuning:
        from jevoss.stages.tune import TuneStage

        stages.append(TuneStage(settings, header.tuning.writer and _writer_again(header.tuning.writer)))
    return Runner(header, suite, target, stages, saved=saved)


def _writer_again(saved: Target) -> Target:
    try:
        return reconnect(saved)
    except InputError:
        raise InputError(
            f'The run did not save the key or token of its writer, "{brief(saved.name)}". '
            "Set its key variable again, or make its whole address the endpoint of a target in jevoss.toml."
        ) from None


def _function_again(header: Header, given: Any) -> DecideFunction | None:
    names = [name for name in (header.settings.target, header.settings.fallback) if names_function(name)]
    if given is None and names:
        again = shell_line("--target", short_path(names[0]))
        raise InputError(f"The run asked a Python function, and a saved run never makes jevoss run code. Add: {again}")
    if given is None or callable(given):
        return cast("DecideFunction | None", given)
    saved = [link.name for link in header.target.chain() if link.backend == FUNCTION_BACKEND]
    if not (saved and names_function(given)):
        raise InputError("A run goes on with the target that it began with. --target is only for a Python function.")
    name, function = load_function(given)
    if names and name not in saved:
        raise InputError(f"The run asked {brief(saved[0])}, so its answers cannot be mixed with those of {name}.")
    return function


def _extended(saved: Run, limit: int | None) -> tuple[Header, Suite]:
    """The saved items as they were, then those that a sample of `limit` adds. A limit of 0 is all."""
    header, items = saved.header, saved.items
    if limit is None or (limit or header.suite.size) == len(items):
        return header, Suite(header.suite, items, header.source, extra_items=saved.extra_items)
    if 0 < limit < len(items):
        raise InputError(f"{saved.path} already has {len(items):,} items, and --limit can only add to them.")
    if header.source is None:
        raise InputError(f"The items of {saved.path} came from memory, so there is no file to take more from.")
    rare = bool(header.probes) and limit >= EXTRA_FROM
    data = {name: getattr(header.source, name) or None for name in DataSettings.__struct_fields__}
    settings = Settings().updated(**data, limit=limit, seed=header.settings.seed)
    larger = read_suite(header.source.name, settings, rare, only_labelled=header.tuning is not None)
    larger = policy.reworded_suite(larger) if (policy := header.load_policy()) else larger
    notes = list(header.notes)
    # A run has one set of labels, so its first items take the corrections that the new ones have.
    items = with_corrections(Suite(header.suite, items, header.source)).items
    first = larger.items[: len(items)]
    for at in {added.item for added in read_labels(saved.path) if added.item < len(first)}:
        first[at] = replace(first[at], gold=items[at].gold)  # `label` changed the run, and not the data.
    if first != items:
        notes.append("The data changed before the run was extended. Its first items are as they were saved.")
    known = {item.id for item in items}
    extended = [*items, *(item for item in larger.items if item.id not in known)][: limit or None]
    known = {item.id for item in saved.extra_items}
    extra = [*saved.extra_items, *(item for item in larger.extra_items if item.id not in known)]
    header = replace(header.with_settings(limit=limit), suite=larger.about, notes=notes)
    return header, replace(larger, items=extended, extra_items=extra)
