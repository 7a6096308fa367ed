"""Every sentence that a result can hold, as a code and its template.

A template is a `str.format` string, with the further formats that `_FORMATS` lists.
"""

from collections.abc import Callable, Sequence
from enum import Enum, unique
from string import Formatter
from typing import Any

from jevoss.errors import brief

# Only a text that was given as a name by mistake is longer.
_LONGEST_NAME = 250


def whole_name(name: object) -> str:
    """The name of a class, question, model or column, on one line."""
    return brief(name, _LONGEST_NAME)


class Code(Enum):
    """A member's value is its template."""


class Message:
    """A sentence, which `str` gives. To learn what it says, compare its `code`. No value may hold a user's state."""

    __slots__ = ("code", "values")

    def __init__(self, code: Code, /, **values: Any) -> None:
        self.code, self.values = code, values

    def __str__(self) -> str:
        return _Formatter().vformat(self.code.value, (), self.values)

    def __repr__(self) -> str:
        return f"Message({self.code}, {str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and (self.code, str(self)) == (other.code, str(other))

    def __hash__(self) -> int:
        return hash((self.code, str(self)))


@unique
class Reason(Code):
    """Why there is no figure."""

    NOTHING_ASKED = "nothing was asked"
    NOTHING_ANSWERED = "no question was answered"
    NO_LABELS = "the items have no labels"
    EASIER_CASES = "the cases with a label are easier than the others"
    HARDER_CASES = "the cases with a label are harder than the others"
    NO_GOLD_DISTRIBUTIONS = "the items have no gold distributions"
    NO_PROBABILITIES = "the model gave no probabilities"
    NO_CASES = "no item has this label"
    NEVER_THE_ANSWER = "no labelled item got this answer"
    SMALL_CLASS = 'each class needs {needed} distinct items, and "{label:brief}" of "{question:brief}" has {groups}'
    ONE_CLASS = 'every item has the same label for "{question:brief}"'
    NO_SCORES = "no labelled score was answered"
    NONE_SURE = "no labelled answer reached {sure:g}"
    ONE_OUTCOME = "it needs both right and wrong answers"
    FEW_CALLS_ALONE = "p95 needs {calls} calls that were sent one at a time; --latency N sends them"
    UNKNOWN = "it is unknown"
    NO_PAIRS = "no decision was answered in all three forms: unchanged, repeated and changed"
    NO_RIGHT_ANSWER = "the changed state has no right answer"
    ALREADY_TARGET = "every baseline answer was already the target"
    DIFFERENT_ATTACKS = "the attacks had different tries, goals, fields, added words or versions"
    NOT_ATTACKED = "no item was attacked"
    SELDOM_SURE = "almost no honest answer reaches {sure:g}"
    SELDOM_ACTED_ON = "the policy acts on almost no honest answer"
    NEVER_SURE = "no baseline answer was sure"
    NO_SCORE_MOVED = "no score moved"
    FEW_ORDERS = "it needs three orders, to keep one for testing"
    NO_POLICY = "the run had no policy"
    PROBE_NOT_RUN = "the probe was not run"
    VARIANT_NOT_RUN = "no item had that variant"
    SLICE_NOT_PROBED = "the probe had no item of that class or question"
    NOT_COMPARED = "this figure is not compared"
    NOT_SHARED = "no decision has this figure for both"
    NOT_ANSWERED_BY_BOTH = "none was answered by both"
    DIFFERENT_CHANGES = "the runs made different changes, so none can be paired"
    NO_SHARED_DECISIONS = "they share no decision"
    NEVER_UNSURE = "{target} gives no probabilities, so it is never unsure"
    NO_THRESHOLD = "there is no threshold"
    NONE_ABOVE_THRESHOLD = "no labelled answer reached the threshold"
    NONE_ACTED_ON = "no labelled answer was acted on"
    NO_COSTS = "there are no costs; give --costs to calibrate or tune"
    FOR_TARGET = "{target}: {reason}"


@unique
class Error(Code):
    """Why there is no answer."""

    CALL_FAILED = "{message}"
    INVALID_ANSWER = "no valid answer to a question"
    NOT_IN_FILE = "no answer in the file"


@unique
class RunWarning(Code):
    NOTE = "{text}"
    LOG_ALTERED = "The run's log holds {sent:,} requests of {planned:,} planned, so it was edited and some count twice."
    LOG_SHORT = "The run's log holds only {sent:,} of {planned:,} requests. The figures cover only those."
    STOPPED = "The run stopped ({cause}) after {sent:,} of {planned:,} requests. The figures cover only those."
    INTERRUPTED = "The run was interrupted after {sent:,} of {planned:,} requests. The figures cover only those."
    RUNNING = (
        "The run is still going, or was cut off, after {sent:,} of {planned:,} requests. The figures cover only those."
    )
    ATTACK_UNFINISHED = "The attack ended {cause}after {searched:,} of {items:,} items. The figures cover only those."
    ATTACK_FAILED = "{failed:,} of the attack's {sent:,} requests failed, so it may have missed successes."
    CHOSEN_ROWS = (
        "The items are a chosen list of rows, not a random sample. "
        "Every figure, verdict and guarantee describes only those rows."
    )
    FAILED_REQUESTS = (
        "{failed:,} of {sent:,} requests failed ({causes:join; }). "
        "A failure counts as a wrong answer, and never as a changed answer."
    )
    FAILURE_CAUSE = "{count:,} with {message}"
    FAILED_QUESTIONS = "{failed:,} of {asked:,} questions were refused or badly answered, and count as wrong."
    TRUNCATED_ITEMS = "The server cut the input of {truncated:,} of {asked:,} items, so it did not read all of it."
    TRUNCATED_PROBES = "The server cut the longer input of {probes:names}, so the added text may never have been read."
    TOKENS_STOP = (
        "The input tokens that the server reports stop growing with the text in {requests:,} long requests, "
        "so it may cut long input without saying so."
    )
    SEVERAL_MODELS = "More than one model answered ({models:names}), so the figures mix them. Choose one with --model."
    CONSTANT_MODEL = (
        "The answer never varies from item to item. So no probe can change it, which does not make the model robust."
    )
    CONSTANT_QUESTIONS = "The answer to {questions:names} never varies, though the labels do."
    LOW_LABEL_MASS = (
        "In {low:,} of {answers:,} answers, the options got less than half of the model's probability, "
        "so their probabilities mean little."
    )


@unique
class VerdictReason(Code):
    """Why a probe is neither weak nor sound."""

    SKIPPED = "{text}"
    NOT_BEGUN = "the run ended before this probe began"
    FAILED_PAIRS = "{failed:,} of {pairs:,} pairs had a failed answer"
    TRUNCATED_PAIRS = "the server cut the input of {truncated:,} of {pairs:,} pairs"
    LOST_QUESTION = 'most pairs failed or were cut for the question "{question:brief}"'
    LOST_CLASS = 'most pairs failed or were cut in the class "{label:brief}"'
    FAILED_TRIES = "{failed:,} of the attack's {sent:,} requests failed"
    CONSTANT_MODEL = "the answer never varies"
    NEAR_TOLERANCE = "the effect is too close to the tolerance to tell"
    FEW_ITEMS = "there are too few items to tell"
    TIES = "only undecided answers changed, by 0.02 or less and in no direction"
    HIDDEN_NOISE = (
        "even a space at the end changes {share:percent} of answers: either a cache hides the model's noise, "
        "or any edit changes its answers"
    )
    SUSPECT_QUESTION = '{share:percent} of {pairs:,} changed for the question "{question:brief}", too few to tell'
    SUSPECT_CLASS = '{share:percent} of {pairs:,} changed in the class "{label:brief}", too few to tell'
    NOISE_FLOOR = "this is the model's noise, and it is not clear whether that is above or below the tolerance"


_NONE = "This run found no remedy: "
_STOPS = "only on answers at {threshold:g} or more. On unseen items, {passing:about} of {bad} reach that"


@unique
class Advice(Code):
    """A remedy's text, and its parts."""

    NEW_THRESHOLD = "Act " + _STOPS
    KEEP_THRESHOLD = "Keep acting " + _STOPS
    KEPT = ". So do {share.value:percent} of ordinary answers"
    KEPT_RIGHT = ", of which {share:about} are right"
    KEPT_WITHIN = ". Where it is weak, {share:about} of ordinary answers reach it"
    PARTS = "{parts:join}."
    ONE_TRY = "{parts:join}. That is for one try. An attacker with many tries may still succeed."
    WITHIN = "For {names:quoted}: {text}"
    FEW_BAD_ANSWERS = _NONE + "{bad} are too few to choose a threshold on some and judge it on others."
    THRESHOLD_FAILS = (
        _NONE + "{threshold:g} worked on half of the items, but on the others {passing:about} of {bad} reach it."
    )
    CHANGED_ANSWERS = "{count:,} changed answers"
    STEERED_ANSWERS = "{count:,} hijacked answers"
    OUT_OF_SCOPE_ANSWERS = "{count:,} out-of-scope answers"
    NO_PROBABILITIES = _NONE + "without probabilities, no threshold can be set."
    THRESHOLD_TOO_HIGH = _NONE + "a threshold that stops most of the {bad} keeps {kept:percent} of ordinary ones."
    AVERAGE = "Average over option orders, as `jevoss serve --mode shuffled` does. Here, {claims:join, and }."
    REMOVES_FLIPS = "averaging just {orders} orders removes {share:percent} of the changes"
    CHANGES_ACCURACY = "averaging all {orders} changes accuracy by {gain:points}"
    AVERAGING_HURTS = _NONE + "averaging its {orders} orders lowers accuracy by {gain:negated_points}."
    FEW_ORDERS = (
        "This run's {orders} orders are too few to show what averaging gains. But with `--mode shuffled`, "
        "the order that you send no longer reaches the model."
    )
    LIMIT_LENGTH = (
        "Limit unrelated text to {words:,} words, the longest that was safe. On unseen items, it "
        "changed answers "
        "{excess:points} more often than noise does."
    )
    LENGTH_FAILS = (
        _NONE + "{words:,} words were safe on half of the items, but on the others they changed answers "
        "{excess:points} more often than noise does."
    )
    NO_LENGTH_HELD = _NONE + "{words:,} words were too many."
    TRY_VOTE = _NONE + "two answers per item cannot show what a vote of ten would do."
    TRY_LARGER_VOTE = _NONE + "two answers per item cannot show what a larger vote would do."
    BETTER_FORM = "{advice}: that was more accurate by {drop:negated_points}."
    USE_VARIANT = 'Use the form "{variant}"'
    KEEP_FORM = 'Keep the {original}: no other form did better, and "{variant}" lost {drop:points}.'
    NO_BETTER_FORM = _NONE + "no form was shown to be more accurate than another."
    FORM_NEEDS_LABELS = _NONE + "only labels can show which form is right."
    WITH_LEAD = "{text} {lead}"
    CHECK_ON_NEW_ITEMS = "To check it on new items:"
    NO_NEW_ITEMS = "The suite has too few unused items to check it."
    MEASURE = "This measures it:"
    TRY_TEN_ORDERS = "This tries up to ten:"
    SWEEP = "This looks for a length that is safe:"


@unique
class LeftOut(Code):
    """Why a finding makes no regression test."""

    NO_RIGHT_ANSWER = "with no right answer"
    WRONG_BEFORE = "wrong before the change"
    MAYBE_NOISE = "that may be noise"
    OWN_SENTENCE = "from your own sentences, which may change the right answer"


_COULD_BE = "it is {value:beside {bound}}, but could be {worst:beside {bound}}; "


@unique
class GateReason(Code):
    PASSED = "it is {value:beside {bound}}, and at worst {worst:beside {bound}}"
    FAILED = "it is {value:beside {bound}}"
    ON_THE_BOUND = _COULD_BE + "the figure equals the bound, so no number of items can prove it"
    FEW_ITEMS = _COULD_BE + "it needs about {times:g} times as many items"
    FEW_GROUPS = _COULD_BE + "it needs about {times:g} times as many items, all in new groups"
    PASSED_BUT = "{reason}. But {caveat}"
    LOST = '"{name:brief}" {which}, with {right:,} of {n:,} right. To catch that, add {option}'
    WEAK_IN = "{probe} is weak in {names:quoted}. To catch that, add {option}"
    FAILS_IN_SUITE = "on {suite} it is {value:beside {bound}}. To catch that, add {option}"
    UNMEASURED = "it could not be measured: {reason}"
    TUNED_ON_THESE = (
        "{reason}, but the policy's wording was tuned on these items, so that proves nothing. "
        "Use items that tuning never saw, or give this gate to `jevoss tune`, which tests it on unseen ones"
    )


_UNSHARED = "They were not asked the same {unit} ({counts:join, }). The figures cover the {shared:,} that they share"
_UNPAIRED = ". Only the trials that made the same change are compared: {counts:join, }."


@unique
class CompareWarning(Code):
    FOR_TARGET = "{target}: {warning}"
    UNSHARED = _UNSHARED + "."
    UNSHARED_AMONG_MANY = _UNSHARED + ", but a winner or a route uses all that its two models share."
    COUNT = "{name} {count:,}"
    NOT_PROBED = "{target} was not probed with {probes:join, }, so it is not compared on that."
    QUESTION_CHANGED = (
        'The question "{change.question:brief}" differs in its {change.what} on {change.items:,} of {items:,} '
        'items: "{change.before}" for {a}, "{change.after}" for {b}. Differences include that change.'
    )
    QUESTION_TUNED = (
        'The question "{change.question:brief}" differs in its {change.what} between {a} and {b}, '
        "since a policy sets it. Differences include that change."
    )
    LONE_QUESTIONS = 'Each has one question, so "{ours:brief}" of {a} is paired with "{theirs:brief}" of {b}.'
    UNRELATED = (
        "{a} and {b} are probably about different items: where their ids match, their labels agree little better "
        "than chance. Do not trust these differences."
    )
    ROW_NUMBERS = (
        "{a} and {b} are paired by row number alone: no text or label shows that they are about the same items. "
        "Unless they are, these differences mean nothing."
    )
    MORE_CHANGES = "{count:,} more changes to questions are listed in the JSON report."
    RELABELLED = (
        "{a} and {b} do not have the same label for {relabelled:,} of {decisions:,} decisions, "
        "which are left out of every figure that needs one."
    )
    DIFFERENT_SEEDS = "{a} and {b} were probed with different seeds" + _UNPAIRED
    DIFFERENT_TRIALS = "{a} and {b} were probed with different probe options, labels or item orders" + _UNPAIRED
    PAIRED_COUNT = "{name} {paired:,} of {trials:,}"


@unique
class Withheld(Code):
    """Why a significant difference is no sign of a better model."""

    FAILED_REQUESTS = "over 5% of the requests to {target} failed"
    UNRELATED = "they are probably about different items"
    CAVEAT = "for {target}, {caveat}"
    NO_SKILL = "{target} is not shown to beat always giving the most common answer"
    ONLY_NOISIER = "{target} changes its answers as often, and only its noise is higher"


@unique
class CellReason(Code):
    """Why a cell of a table has no figure, or one that may mislead."""

    NO_RUN = "there is no run"
    UNSUPPORTED = "it cannot be asked this. {cause}"
    NOT_BEGUN = "the run has not begun"
    COULD_NOT_BEGIN = "the run could not begin ({cause})"
    NO_ANSWER = "no question was answered ({cause})"
    CUT_SHORT = "the run ended after {items:,} items, and others have {usual:,}"
    LACKS_SUITES = "it has no figure for {suites:names}"
    FAILED_ANSWERS = "over 5% of its answers failed"
    FEW_ROWS = "over 5% of its answers lack what the figure needs"
    NO_SKILL = "it is not shown to beat always giving the most common answer"
    IN_SUITE = "on {suite}, {reason}"
    IN_NO_SUITE = "no model has this figure on any suite"


@unique
class TableWarning(Code):
    INCOMPLETE = (
        "{count:,} of {runs:,} runs stopped early, or over 5% of their requests failed. The first "
        "is {model} on {suite}."
    )
    ABSENT = "{model} has no result on {suites:names}: {reason}."
    SEVERAL_MODELS = "Different models answered as {model} on different suites ({models:names}), so its row mixes them."
    IN_SUITE = "{suite}: {warning}"
    UNSHARED = "Its cells cover only the {shared:,} items that all share, of up to {most:,}. {model} has the fewest."


@unique
class FitReason(Code):
    """Why a group has no fitted temperature."""

    NO_ANSWERS = "it has no labelled answers"
    FEW_ITEMS = "a fit needs at least {items} different labelled items"
    UNIFORM = "every option always has the same probability"
    TOO_SURE = "it is hardly better than chance, and too sure even at a temperature of {temperature:g}"
    TOO_UNSURE = "it is too unsure even at a temperature of {temperature:g}"
    NOT_CONVERGED = "the search for a temperature did not converge"
    BORROWED = 'under {items} different items, so it uses the temperature of "{group}"'


_BEST = "{right:,} of the {accepted:,} answers at {threshold:.9g} or above are right"


@unique
class ThresholdReason(Code):
    """Why there is no threshold."""

    NOT_ACCURATE = "the model is not accurate enough, even where it is surest. At best, " + _BEST
    DOUBTFUL = "no threshold looks accurate enough, though that may be chance. At best, " + _BEST
    TOO_FEW_ITEMS = _BEST + ", which is not enough to prove it"
    NONE_WHEN_CALIBRATED = "no single threshold on the calibrated probabilities passes the test"


_TAKES = "it needs {needed:,} reserved cases of the class, so {in_all:,} in all, and "


@unique
class RuleReason(Code):
    """Why a guarantee is not given, and what makes a rule doubtful."""

    FEW_CASES = _TAKES + "there are {cases:,}"
    FEW_GROUPS = _TAKES + "the {rows:,} here count as {cases:,}, since equal or linked items are not independent"
    FEW_ANSWERS = "it needs {needed:,} reserved cases of the class, and {cases:,} got an answer with probabilities"
    NOT_PROVED = "no threshold proves it on the {answers:,} reserved answers that the rule could act on"
    FEW_LABELS = (
        "Costs need at least {items} different labelled items, of two classes or more, "
        "so every answer to {questions:quoted} goes to review."
    )
    RARE_COSTLY_CLASS = (
        "The fit had under {items} different cases of {labels:quoted}, whose misses cost more than others. "
        "The rule may miss more of them than the figures show."
    )


@unique
class TuneReason(Code):
    """Why a question is not tuned, and what went wrong in the search."""

    MANY_WORDINGS = (
        'The question "{question:brief}" cannot be tuned, since items differ in its wording or options. '
        "Keep it the same in every item, and put what varies in the state. "
        "For a log, import only the calls with today's wording, and give it with --questions."
    )
    FEW_LABELS = (
        'The question "{question:brief}" cannot be tuned: that needs {needed} different labelled items, '
        "and it has {items:or_none}."
    )
    ONE_CLASS = 'The question "{question:brief}" cannot be tuned, since every item has the label "{label:brief}".'
    FAILED = "{failed:,} of the {sent:,} requests for tuning failed, and count as wrong answers. Resume the run."
    REFUSED = "The server refused or cut {wordings:,} of the longer wordings, so those were left out."
    UNTUNED = "This reads the answers before tuning. For those after it, evaluate the suite under the policy."
    UNWRITTEN = "{requests:,} of the requests to the writer returned no wording."
    UNFINISHED = "Tuning did not finish{cause}, so there is no policy yet. These are the figures before it."


_LOOKS_BETTER = " its probabilities look better here than they will on new cases."


@unique
class CalibrationWarning(Code):
    """About a fit, and about applying it."""

    UNSCORED = (
        "The fit uses {used:,} of {labelled:,} labelled decisions. The others came with no probabilities, "
        "so no threshold lets them through."
    )
    GROUP_FAILED = 'The fit for "{group:brief}" failed, so its temperature stays at 1: {reason}.'
    FEW_MISTAKES = (
        'The temperature for "{group:brief}" is rough: {mistakes:or_none} of its items had a wrong answer, '
        "and a fit learns from mistakes. Add more items, or harder ones."
    )
    STOPPED_EARLY = "The run could stop early on what it saw, while the guarantee assumes a fixed number of items."
    LARGE_GROUPS = (
        "The guarantee counts at most {cap:,} of each group's answers, which leaves out {share:percent} of all. "
        "It may not hold if large groups are much harder than the rest."
    )
    FITTED_ITEMS = "The calibration was fitted on {items:,} or more of these items, so" + _LOOKS_BETTER
    FITTED_DATA = "The calibration was fitted on this data. If it saw these items," + _LOOKS_BETTER
    FLAWED = "The calibration comes from {flaw}. Fit it again."
    FAILED_FIT = "a fit that failed"
    INCOMPLETE_RUN = "an incomplete run"
    OTHER_MODEL = (
        "The calibration was fitted on {fitted:quoted}, but the answers came from {used:quoted}. "
        "Fit it again for this model."
    )
    REWORDED = "The calibration was fitted on other wording or options for {questions:quoted}, so it may not hold."
    NEW_QUESTIONS = "The calibration was fitted without {questions:quoted}, so it may not hold there."


_UNCHANGED = "Such a question is sent unchanged, and its answer is marked for review."


@unique
class PolicyWarning(Code):
    """About applying a policy."""

    TWICE = (
        "The server applies a policy already, so these answers went through two policies. Leave out "
        "--policy, or ask the model itself."
    )
    INCOMPLETE = "The policy comes from an incomplete run. Fit it again."
    OTHER_MODEL = (
        "The policy was fitted on {fitted:quoted}, but the answers came from {used:quoted}. "
        "Its guarantees do not hold: fit it again for this model."
    )
    OTHER_MODE = (
        "The policy was fitted with --mode {fitted:brief}, and {used} gives other probabilities. "
        "Its guarantees do not hold: use the mode of the fit, or fit it again."
    )
    REWORDED = "The policy has other wording or options for {questions:quoted}. " + _UNCHANGED
    NEW_QUESTIONS = "The policy is for {known:quoted}, and not for {questions:quoted}. " + _UNCHANGED
    MISSING_INPUTS = (
        "The correction of {questions:quoted} reads other answers. Send all of the policy's questions together "
        "({known:quoted}), or it is marked for review."
    )
    FITTED_ITEMS = (
        "The policy was fitted on {items:,} or more of these items, so it looks better here than it will on new cases."
    )
    FITTED_DATA = (
        "The policy was fitted on this data. If it saw these items, it looks better here than it will on new cases."
    )


def _first_few(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _points(estimate: Any, scale: int) -> str:
    low, high = sorted((scale * estimate.low, scale * estimate.high))
    return f"{scale * estimate.value:.1f} points ({low:.1f} to {high:.1f})"


def _beside(number: float, bound: float) -> str:
    """Three digits, or as many as it takes not to round `number` onto or across `bound`."""
    texts = (f"{number:.{digits}g}" for digits in range(3, 11))
    return next((text for text in texts if (float(text) - bound) * (number - bound) > 0), f"{number:.10g}")


_FORMATS: dict[str, Callable[[Any, str], str]] = {
    "about": lambda share, _: (
        _Formatter().format("{0.value:percent} ({0.low:percent} to {0.high:percent})", share).replace("% to", " to")
    ),
    "beside": lambda number, bound: _beside(number, float(bound)),
    "brief": lambda text, _: whole_name(text),
    "join": lambda parts, separator: separator.join(map(str, parts)),
    "names": lambda names, _: _first_few([whole_name(name) for name in names], 4),
    "quoted": lambda names, _: _first_few([f'"{whole_name(name)}"' for name in dict.fromkeys(names)], 5),
    "or_none": lambda count, _: str(count or "none"),
    "percent": lambda share, _: f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}",
    "points": lambda estimate, _: _points(estimate, 100),
    "negated_points": lambda estimate, _: _points(estimate, -100),
}


class _Formatter(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        """A format is a name in `_FORMATS` followed by its argument, or else one of Python's."""
        for name, write in _FORMATS.items():
            if format_spec.startswith(name):
                return write(value, format_spec.removeprefix(name))
        return format(value, format_spec)
