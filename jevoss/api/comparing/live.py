"""The rules for live targets, which hold on one suite and on several."""

import re
from collections.abc import Sequence
from itertools import combinations
from typing import Any

from msgspec import structs

from jevoss.api.batch import server_of
from jevoss.api.candidates import Candidate
from jevoss.api.outputs import files_read
from jevoss.api.preparing import prepare
from jevoss.api.targeting import resolve_target
from jevoss.errors import InputError, flag
from jevoss.items import Suite
from jevoss.runs.command import shell_line
from jevoss.runs.log import Run
from jevoss.runs.runner import Runner
from jevoss.settings import OPTIONS, Settings
from jevoss.settings.data import DataSettings
from jevoss.target import DEFAULT_SURE, Target
from jevoss.urls import origin

_ALSO_FOR_SAVED = ("encoding", "yes", "budget", "dry_run")
# What a saved run decides for the live targets beside it.
_INHERITED = (
    *("seed", "thorough", "orders", "words", "attacks", "filler", "tries", "goal", "field", "added_words"),
    *DataSettings.__struct_fields__,
)


class LiveTargets:
    """Making one resolves and checks the live candidates, and gives all candidates one `sure`."""

    def __init__(self, candidates: Sequence[Candidate], settings: Settings) -> None:
        self.notes = [each.note for each in candidates if each.note]
        self._candidates, self._settings = candidates, settings
        self.targets = {
            at: resolve_target(settings.updated(target=each.spec, api_key=None))
            for at, each in enumerate(candidates)
            if each.saved is None
        }
        """By place among the candidates."""
        runs = [each.saved.run for each in candidates if each.saved and each.saved.run]
        configured = [each.fallback_below for each in self.targets.values() if each.fallback_below != DEFAULT_SURE]
        self.sure = self._common_sure([*(run.header.settings.sure for run in runs), *configured])
        for each in candidates:
            each.use_settings(sure=self.sure, **settings.explicit("tolerance"))
        for at, target in self.targets.items():
            candidates[at].names = candidates[at].names or [target.name]
        for name in () if self.targets else settings.given:
            if not OPTIONS[name].is_for("report") and name not in _ALSO_FOR_SAVED:
                raise InputError(f"{flag(name)} is for live targets, and these are all saved.")
        self._check_servers(list(self.targets.values()))

    def _common_sure(self, values: Sequence[float]) -> float:
        if "sure" in self._settings.given or not values:
            return self._settings.sure
        if len(set(values)) > 1:
            self.notes.append(f"The runs were made with different --sure. All figures use the first, {values[0]:g}.")
        return values[0]

    def _check_servers(self, targets: Sequence[Target]) -> None:
        """Refuse a key or model that several servers would get."""
        hosts = {origin(target.endpoint) for target in targets if target.endpoint}
        others = {target.backend for target in targets if not target.endpoint and not target.function}
        for name, setting, servers in (("api_key", "key_env", hosts), ("model", "model", hosts | others)):
            if name in self._settings.given and len(servers) > 1:
                raise InputError(
                    f"One {flag(name)} would go to {len(servers)} different servers. Give each target a "
                    f"{setting} in a [targets.NAME] table of jevoss.toml, or probe each alone and compare the runs."
                )
        for a, b in combinations(targets, 2):
            if a.endpoint and _identity(a) == _identity(b):
                self.notes.append(
                    f"{a.name} and {b.name} ask the same server in the same way, so one model is compared with itself."
                )

    def settings_for(self, at: int) -> Settings:
        """Those of a run of the candidate at that place."""
        takes_key = self.targets[at].endpoint or not any(other.endpoint for other in self.targets.values())
        return self._settings.updated(
            target=self._candidates[at].spec, run=None, **{} if takes_key else {"api_key": None}
        )


def prepare_like(template: Run, settings: Settings, sure: float) -> Runner:
    """A run of a live target on a saved run's items, with its seed, probes and their options."""
    if template.header.log:
        # A log is in the order of time, so its first items are no fair sample.
        return prepare(template, settings.updated(probes=settings.probes or ("none",)), sure=sure)
    for name in settings.explicit(*_INHERITED).keys() - {"encoding"}:
        raise InputError(
            f"Without --suite, live targets get the items and variants of {template.path}, so {flag(name)} "
            "cannot apply. Leave it out, or name the data with --suite."
        )
    header, limit = template.header, settings.limit
    if limit and limit > len(template.items):
        longer = shell_line("jevoss", "resume", template.path, "--limit", limit)
        raise InputError(f"{template.path} has only {len(template.items):,} items. Extend it first: {longer}")
    attack = header.attack is not None and settings.probes is None
    probes = settings.probes or tuple(info.name for info in header.probes) or ("none",)
    inherited = header.settings.explicit(*_INHERITED, "tolerance", "limit") | {"probes": probes}
    if limit or bool(header.probes) != (probes != ("none",)):
        inherited["limit"] = limit or header.settings.limit
    suite = Suite(header.suite, template.items[: limit or None], header.source, files=tuple(files_read(header)))
    suite = structs.replace(suite, extra_items=template.extra_items)
    suite = policy.reworded_suite(suite, undo=True) if (policy := header.load_policy()) else suite
    return prepare(suite, settings.updated(**inherited), sure=sure, options=header.probe_options, attack=attack)


def folder_names(names: Sequence[str]) -> list[str]:
    """For each name, a folder's that no other has, whatever the file system."""
    stems = [re.sub(r"[^\w+-]+", "-", name).strip("-") for name in names]
    folded = [stem.casefold() for stem in stems]
    return [
        stem if stem and folded.count(stem.casefold()) == 1 else f"{number}-{stem}"
        for number, stem in enumerate(stems, 1)
    ]


def asked_as(target: Target) -> tuple[Any, ...]:
    """What decides a target's answers, besides its address and its fallback."""
    samples = target.samples if target.mode in ("sampled", "shuffled") else None
    return target.backend, target.model, target.mode, samples, target.reasoning, target.extra, target.calibration


def _identity(target: Target) -> tuple[Any, ...]:
    return server_of(target), str(target.endpoint).split("/", 3)[3:], *asked_as(target), target.fallback
