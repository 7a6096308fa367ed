"""The result of any command. Import it only for type checking, since it loads them all."""

from jevoss.results.calibrate import CalibrateResult
from jevoss.results.compare import CompareResult
from jevoss.results.drift import DriftResult
from jevoss.results.labels import LabelResult
from jevoss.results.leaderboard import LeaderboardResult
from jevoss.results.run import RunResult
from jevoss.results.tune import TuneResult

CommandResult = RunResult | CompareResult | LeaderboardResult | CalibrateResult | TuneResult | DriftResult | LabelResult
