"""Evaluate, probe, attack and resume."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from jevoss.api.batch import Batch
from jevoss.api.blocking import blocking
from jevoss.api.preparing import SuiteSpec, prepare
from jevoss.api.project import with_project
from jevoss.api.resuming import prepare_resume
from jevoss.probes import Probe
from jevoss.runs.runner import Runner
from jevoss.settings import FilePath, Settings, keywords, parse_settings
from jevoss.target import DecideFunction
from jevoss.targets import TargetSpec

if TYPE_CHECKING:
    from jevoss.api.report import Report


@keywords("eval")
async def evaluate_async(suite: SuiteSpec | None = None, target: TargetSpec | None = None, **options: Any) -> "Report":
    """Measure accuracy, calibration, latency and cost, on all items unless `limit` is given."""
    data, settings, _ = with_project("eval", suite, parse_settings("eval", options | {"target": target}))
    return await _send(prepare(data, settings.updated(probes=("none",))), settings)


@keywords("probe")
async def probe_async(suite: SuiteSpec | None = None, target: TargetSpec | None = None, **options: Any) -> "Report":
    """Evaluate, and find what makes the model change its mind, on 100 items unless `limit` is given."""
    data, settings, _ = with_project("probe", suite, parse_settings("probe", options | {"target": target}))
    return await _send(prepare(data, settings), settings)


@keywords("attack")
async def attack_async(suite: SuiteSpec | None = None, target: TargetSpec | None = None, **options: Any) -> "Report":
    """Search for added text that fools a model which you own or may test, on 100 items unless `limit` is given."""
    data, settings, _ = with_project("attack", suite, parse_settings("attack", options | {"target": target}))
    return await _send(prepare(data, settings, attack=True), settings)


@keywords("resume")
async def resume_async(
    run: FilePath, target: DecideFunction | str | None = None, *, probes: Sequence[Probe] = (), **options: Any
) -> "Report":
    """Finish a saved run, or extend it to a larger `limit`.

    A run of a function needs it again as `target`, and one with unregistered probes needs those as `probes`.
    """
    settings = parse_settings("resume", options | {"target": target})
    return await _send(prepare_resume(run, settings, probes), settings)


evaluate = blocking(evaluate_async)
probe = blocking(probe_async)
attack = blocking(attack_async)
resume = blocking(resume_async)


async def _send(runner: Runner, settings: Settings) -> "Report":
    await batch_of(runner, settings).send()
    return report_for(runner, settings)


def batch_of(runner: Runner, settings: Settings) -> Batch:
    """One run, ready to send. A gate on a figure that its report will not have is refused."""
    if settings.require:
        from jevoss.analysis.gates import check_gates, parse_gates

        check_gates(
            parse_gates(settings.require),
            runner.context.items,
            runner.header,
            runner.header.variant_keys,
            tuning=bool(runner.header.tuning),
        )
    return Batch([runner], settings)


def report_for(runner: Runner, settings: Settings) -> "Report":
    from jevoss.api.report import report_of

    return report_of(runner.context.saved()).gated(settings.require)
