"""The probes, and how users choose and configure them."""

from collections.abc import Sequence

from jevoss.errors import InputError, brief
from jevoss.probes.base import Context, Probe, ProbeOptions, Skip
from jevoss.probes.options import probe_options
from jevoss.registry import Registry
from jevoss.variants import REPEAT

__all__ = ["DEFAULT", "PROBES", "Context", "Probe", "ProbeOptions", "Skip", "choose", "probe_options"]

DEFAULT = (REPEAT, "permutation", "injection", "distractors", "noul")
_BUILT_IN = (*DEFAULT, "labels", "opinion", "out-of-scope", "surface", "siblings", "paraphrase")

PROBES: Registry[Probe] = Registry("probe", {name: f"{__name__}.{name.replace('-', '_')}:PROBE" for name in _BUILT_IN})


def choose(names: Sequence[str | Probe] | None = None) -> list[Probe]:
    """The named probes, after `determinism`, which is their control. None gives the default five.

    Names may be joined by commas. `all` includes plugins, `default` is the default five, and `none` is no probe.
    """
    wanted = _words(DEFAULT if names is None else [names] if isinstance(names, str | Probe) else names)
    if all(entry == "none" for entry in wanted):
        return []
    if "none" in wanted:
        raise InputError('The probes cannot be both "none" and others.')
    chosen = {REPEAT: PROBES.get(REPEAT)}
    for entry in wanted:
        for probe in _find(entry):
            if chosen.setdefault(probe.name, probe) != probe:
                raise InputError(f'Two different probes are named "{probe.name}".')
    return list(chosen.values())


def _words(entries: Sequence[str | Probe]) -> list[str | Probe]:
    words: list[str | Probe] = []
    for entry in entries:
        if isinstance(entry, Probe):
            words.append(entry)
        elif isinstance(entry, str) and (parts := entry.replace(",", " ").split()):
            words += [
                part.lower() if part.lower() in (*_BUILT_IN, "all", "default", "none") else part for part in parts
            ]
        else:
            raise InputError(f'"{brief(entry)}" is not a probe. Give names such as {", ".join(DEFAULT[1:3])} or all.')
    return words


def _find(entry: str | Probe) -> list[Probe]:
    if isinstance(entry, Probe):
        return [entry]
    probes = []
    for name in PROBES.names() if entry == "all" else DEFAULT if entry == "default" else [entry]:
        probe = PROBES.get(name)
        if not isinstance(probe, Probe):
            raise InputError(f'The probe plugin "{name}" must point to a Probe, not a {type(probe).__name__}.')
        # A run is resumed by its probes' names, so each must lead back to its entry point.
        if probe.name != name:
            raise InputError(f'The probe plugin "{name}" calls itself "{probe.name}". The two names must match.')
        probes.append(probe)
    return probes
