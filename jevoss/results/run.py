"""A run's result, and the verdict on whether its model is fit to use."""

from collections.abc import Iterator, Mapping, Sequence
from enum import unique
from typing import Literal

from msgspec import UNSET, UnsetType, field

from jevoss.results.attack import AttackResult
from jevoss.results.base import (
    Command,
    FilePath,
    Internal,
    Name,
    Result,
)
from jevoss.results.command import CommandResult, GateReason, GateResult, View
from jevoss.results.estimate import Estimate, Figure
from jevoss.results.labels import ClassMix, LabelSummary
from jevoss.results.messages import Code, Message, whole_name
from jevoss.results.probe import Finding, ProbeResult
from jevoss.results.rule import Guarantee, RuleFigures, by_group
from jevoss.results.run_parts import (
    AccuracyBy,
    AnsweredShares,
    ClassFigures,
    Confusion,
    Cost,
    CoveragePoint,
    ErrorCount,
    ErrorSlices,
    Latency,
    LogSummary,
    LostClass,
    Metrics,
    Miscalibration,
    Mistake,
    Origin,
    ReliabilityBin,
    RequestCounts,
    RunSettings,
    Segment,
    SuiteSummary,
    TargetSummary,
    TuneAdvice,
)
from jevoss.variants import REPEAT


class RunResult(CommandResult, kw_only=True):
    kind: Literal["eval", "probe", "attack"]
    run: FilePath | None
    """The run's folder. None for a decisions file."""
    status: Name
    target: TargetSummary
    suite: SuiteSummary
    settings: RunSettings
    requests: RequestCounts
    doubts: list[Message]
    """Each is a `Doubt`."""
    errors: list[ErrorCount]
    metrics: Metrics
    lost_classes: list[LostClass]
    miscalibrated: list[Miscalibration]
    classes: dict[Name, dict[Name, ClassFigures]]
    """By question id and label."""
    confusion_matrix: dict[Name, dict[Name, dict[Name, int]]]
    """By question id, label and answer. A count of 0 is left out."""
    by_question: dict[Name, Metrics]
    by: dict[Name, list[Segment]]
    """By column, the largest segment first."""
    accuracy_by: AccuracyBy
    latency: Latency
    cost: Cost
    reliability: list[ReliabilityBin]
    overconfidence: float | None
    coverage_curve: list[CoveragePoint]
    confusions: list[Confusion]
    mistakes: list[Mistake]
    mix: ClassMix
    error_slices: ErrorSlices | UnsetType = UNSET
    log: LogSummary | UnsetType = UNSET
    labels: LabelSummary | UnsetType = UNSET
    policy: RuleFigures | UnsetType = UNSET
    try_tune: TuneAdvice | UnsetType = UNSET
    probes: dict[Name, ProbeResult] | UnsetType = UNSET
    attack: AttackResult | UnsetType = UNSET
    findings: list[Finding] | UnsetType = UNSET
    replay: Command | UnsetType = UNSET
    """With `--finding ID` added, it sends a changed request again."""
    taken_as: Origin | UnsetType = UNSET
    """In a comparison, what this target was given as."""
    answered_shares: Internal[AnsweredShares] = field(default_factory=dict)
    derived = ("fitness",)

    @property
    def label_bias(self) -> Message | None:
        return next((doubt for doubt in self.doubts if doubt.code is Doubt.UNFAIR_LABELS), None)

    @property
    def automated(self) -> Figure:
        """The share of decisions that the policy acts on, or without one, that are sure."""
        return self.policy.automated if self.policy else self.metrics.share_sure

    @property
    def automated_accuracy(self) -> Figure:
        return self.policy.accuracy if self.policy else self.metrics.accuracy_when_sure

    @property
    def probe_outcomes(self) -> dict[str, "Outcome"]:
        return probe_outcomes({name: probe.verdict for name, probe in (self.probes or {}).items()})

    @property
    def fitness(self) -> "Fitness":
        return judge_fitness(self, self.probe_outcomes, self.policy.lost if self.policy else ())

    def class_name(self, question: str, label: str | None) -> str:
        """A label goes with its question where there are several."""
        if label is None:
            return question
        return f"{question}:{label}" if len(self.classes) > 1 else label

    def all_classes(self) -> list[tuple[str, str, ClassFigures]]:
        return [(question, label, its) for question, labels in self.classes.items() for label, its in labels.items()]

    def views(self) -> dict[View, str]:
        return {
            "layout": "attack.layout:lay_out" if self.kind == "attack" else "evaluate.layout:lay_out",
            "gate_figures": "evaluate.gates:RunFigures",
            "next_step": "evaluate.next_step:after_saved_run",
            "usage": "evaluate.layout:usage",
        }

    def evaluations(self) -> Sequence["RunResult"]:
        return [self]


Outcome = Literal["failed", "unproven", "met"]
FEWEST_CASES = 5
"""A class with fewer labelled cases cannot show a loss."""
_WORST_FIRST: tuple[Outcome, ...] = ("failed", "unproven", "met")
_LEAST_ACCURACY = 0.95
# A gate on one of these figures says how right the model must be. One on its speed, say, does not.
_OF_BEING_RIGHT = (
    "accuracy",
    "recall",
    "precision",
    "f1",
    "macro_f1",
    "balanced",
    "policy.accuracy",
    "policy.missed",
    "policy.cost",
)
_PROBE_OUTCOMES: dict[str, Outcome] = {"weak": "failed", "broken": "failed", "sound": "met", "holds": "met"}


@unique
class Doubt(Code):
    """Why a run's figures are not those of one model on a fair sample."""

    CHOSEN_ROWS = "the items were chosen by hand"
    SEVERAL_MODELS = "more than one model answered"
    UNFAIR_LABELS = "{bias}"
    NOT_ALL_TRAFFIC = "the labels stand for only a part of the cases"
    FITTED_ITEMS = "the policy or calibration may have been fitted on these items"
    TUNED_ON_THESE = "the policy was tuned on these items"
    OTHER_MODEL = "the policy or calibration was fitted on another model or mode"
    FLAWED_FIT = "the policy or calibration comes from an incomplete run or a failed fit"
    TWO_POLICIES = "the answers went through two policies"


@unique
class Observation(Code):
    INCOMPLETE = "it stopped early, or too many requests failed"
    DOUBTS = "{doubts:join; }"
    PROMISED = "promised"
    NOT_PROMISED = "not promised, because {reason}"
    RIGHT = "they are {accuracy:about} right"
    AGAINST_BASELINE = "{accuracy:about} right, against {baseline:percent}"
    LOST = "it fails on {names:quoted}"
    THIN_CLASSES = "too few cases to tell for {count:,} of them"
    NONE_LOST = "no loss was seen"
    ATTACKS = "{rate:about} get through"
    WEAK = "weak to {names:names}"
    UNJUDGED = "no verdict yet for {names:names}"
    SOUND = "it holds under {names:names}"
    UNTESTED = "not tested"


class Criterion(Result):
    rule: Name
    outcome: Outcome
    finding: Message


class Fitness(Result):
    verdict: Literal["yes", "no", "not proven", "not known"]
    criteria: list[Criterion]
    """The failed ones first."""


def probe_outcomes(verdicts: Mapping[str, str]) -> dict[str, Outcome]:
    """Skipped probes are left out. So are plain repeats, which only measure noise, unless they show a fault."""
    outcomes = {name: _PROBE_OUTCOMES.get(its, "unproven") for name, its in verdicts.items() if its != "skipped"}
    return {name: outcome for name, outcome in outcomes.items() if name != REPEAT or outcome == "failed"}


def judge_fitness(
    run: RunResult, probes: Mapping[str, Outcome], lost: Sequence[str], guarantees: Sequence[Guarantee] = ()
) -> Fitness:
    """`lost` names the classes that the rule for acting loses."""
    gates = run.gates or []
    has_own_bar = any(gate.key.startswith(_OF_BEING_RIGHT) for gate in gates)
    criteria = [*map(_gate, gates), *map(_guarantee, guarantees), *_fairness(run)]
    if not has_own_bar:
        criteria += _accuracy(run, is_promised=any(each.name is None for each in guarantees))
    criteria += [_classes(run, lost, rare_too=not has_own_bar), *_attack(run), _probes(probes)]
    criteria.sort(key=lambda each: _WORST_FIRST.index(each.outcome))
    worst = criteria[0].outcome
    if run.complete and worst == "failed":
        return Fitness("no", criteria)
    if not (run.complete and run.suite.labelled):
        return Fitness("not known", criteria)
    return Fitness("yes" if worst == "met" else "not proven", criteria)


def _outcome(met: bool, failed: bool) -> Outcome:
    if failed:
        return "failed"
    return "met" if met else "unproven"


def _gate(gate: GateResult) -> Criterion:
    code = gate.reason.code
    outcome = _outcome(gate.passed and code is not GateReason.PASSED_BUT, code is GateReason.FAILED)
    return Criterion(whole_name(gate.gate), outcome, gate.reason)


def _guarantee(guarantee: Guarantee) -> Criterion:
    rate = f"{guarantee.rate * 100:.6g}%"
    rule = f"Automated answers must be {rate} right"
    if guarantee.name is not None:
        rule = f'At most {rate} of "{whole_name(guarantee.name)}" may slip through'
    if guarantee.promised:
        return Criterion(rule + by_group(guarantee.group_cap), "met", Message(Observation.PROMISED))
    return Criterion(rule, "unproven", Message(Observation.NOT_PROMISED, reason=guarantee.reason))


def _fairness(run: RunResult) -> Iterator[Criterion]:
    if not run.complete:
        yield Criterion("The run must be complete", "unproven", Message(Observation.INCOMPLETE))
    if run.doubts:
        yield Criterion("The test must be fair", "unproven", Message(Observation.DOUBTS, doubts=run.doubts))


def _accuracy(run: RunResult, is_promised: bool) -> Iterator[Criterion]:
    """The user's promise of accuracy takes the place of the standard one."""
    overall, baseline = run.metrics.accuracy, run.metrics.majority_baseline.value
    rule, right = f"Automated answers must be {_LEAST_ACCURACY:.0%} right", run.automated_accuracy
    if run.automated.value is None:
        rule, right = f"Answers must be {_LEAST_ACCURACY:.0%} right", overall
    if not is_promised and isinstance(right, Estimate):
        outcome = _outcome(right.low >= _LEAST_ACCURACY, right.high < _LEAST_ACCURACY)
        yield Criterion(rule, outcome, Message(Observation.RIGHT, accuracy=right))
    elif not is_promised and right.value is None:
        yield Criterion(rule, "unproven", right.reason)
    if isinstance(overall, Estimate) and baseline is not None:
        finding = Message(Observation.AGAINST_BASELINE, accuracy=overall, baseline=baseline)
        outcome = _outcome(overall.low > baseline, overall.high <= baseline)
        yield Criterion("It must beat the most common answer", outcome, finding)


def thin_classes(run: RunResult) -> int:
    """How many occur, as a label or an answer, with too few labelled cases to show a loss."""
    return sum(each.groups < FEWEST_CASES for _, _, each in run.all_classes() if each.labelled or each.answered)


def _classes(run: RunResult, lost: Sequence[str], rare_too: bool) -> Criterion:
    rule, thin = "No class may be lost", thin_classes(run)
    if names := [*(each.label or each.question for each in run.lost_classes), *lost]:
        return Criterion(rule, "failed", Message(Observation.LOST, names=names))
    if not run.suite.labelled or (rare_too and thin):
        return Criterion(rule, "unproven", Message(Observation.THIN_CLASSES, count=thin))
    return Criterion(rule, "met", Message(Observation.NONE_LOST))


def _attack(run: RunResult) -> Iterator[Criterion]:
    if not run.attack:
        return
    attack, tolerance, rate = run.attack, run.settings.tolerance, run.attack.passing
    rule = f"At most {tolerance * 100:g}% of attacks may get through"
    if rate.value is None:
        yield Criterion(rule, "unproven", rate.reason)
    elif attack.objection:
        yield Criterion(rule, "failed" if attack.weak_in else "unproven", attack.objection)
    else:
        # A threshold that stops nearly every honest answer too proves nothing.
        held = rate.high <= tolerance and not attack.caveat and all(row.is_useful for row in attack.defence.rows[:1])
        yield Criterion(rule, _outcome(held, rate.low > tolerance), Message(Observation.ATTACKS, rate=rate))


def _probes(probes: Mapping[str, Outcome]) -> Criterion:
    rule = "Small edits must not change its answers"
    for outcome, code in zip(_WORST_FIRST, (Observation.WEAK, Observation.UNJUDGED, Observation.SOUND), strict=True):
        if names := [name for name in probes if probes[name] == outcome]:
            return Criterion(rule, outcome, Message(code, names=names))
    return Criterion(rule, "unproven", Message(Observation.UNTESTED))
