"""Refusing a variant that could be sent, and paid for, but not read afterwards."""

import re
from collections.abc import Iterable, Sequence

from jevoss.errors import InputError, brief, suggest, unknown_name
from jevoss.items import Item
from jevoss.probes import PROBES, Probe
from jevoss.protocol import Request, check_content, check_questions, labels
from jevoss.variants import REPEAT, Aim, Variant

# A name is part of keys such as "PROBE/VARIANT", and of gates such as "PROBE.VARIANT.excess[LABEL]<=0.1".
_NAME = re.compile(r"[^\s/\[\]<>=]+")


def check_variant(variant: Variant, baseline: Request, changed: Request) -> None:
    if not _NAME.fullmatch(variant.name):
        raise InputError(f'a variant cannot be named "{brief(variant.name)}": leave out spaces and / [ ] < > =')
    if changed.questions is not baseline.questions:
        check_questions(changed.questions)
    if type(changed.state) is not str:
        check_content(changed.state, "the changed state")
    if not variant.aims or len({aim.question for aim in variant.aims}) < len(variant.aims):
        raise InputError(f'the variant "{variant.name}" needs one aim for each question that it tests')
    for aim in variant.aims:
        if aim.question not in baseline.questions or aim.question not in changed.questions:
            raise InputError(f'a variant aims at "{aim.question}", which is not asked')
        if aim != Aim(aim.question) or changed.questions[aim.question] is not baseline.questions[aim.question]:
            _check_labels(aim, baseline, changed)


def check_skipped(items: Iterable[Item], probes: Sequence[Probe]) -> None:
    """Refuse a name in `skip_probes` that would skip nothing, or that would take the other probes' control away."""
    named = {name for item in items if item.skip_probes for names in item.skip_probes.values() for name in names}
    if REPEAT in named:
        raise InputError(f'"skip_probes" names {REPEAT}, which is the control of the other probes and always runs.')
    for name in sorted(named - {probe.name.lower() for probe in probes}):
        if name not in map(str.lower, PROBES.names()):
            raise InputError(f'In "skip_probes": {unknown_name("probe", name, PROBES.names())}')


def _check_labels(aim: Aim, baseline: Request, changed: Request) -> None:
    options, asked = (labels(request.questions[aim.question], request.abstain) for request in (baseline, changed))
    back = aim.back or {}
    _check_among((label for label in (aim.target, aim.first, aim.last) if label is not None), options, aim)
    _check_among(back, asked, aim)
    _check_among(back.values(), options, aim)
    if set(options).isdisjoint(back.get(label, label) for label in asked):
        raise InputError(f'a variant renames the options of "{aim.question}", and its aim has no `back` for them')


def _check_among(named: Iterable[str], options: Sequence[str], aim: Aim) -> None:
    known = set(options)
    for label in named:
        if label not in known:
            hint = suggest(str(label), options) or f" It has: {brief(', '.join(options), 200)}."
            raise InputError(f'an aim names {label!r}, which is not a label of "{aim.question}".{hint}')
