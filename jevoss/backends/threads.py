"""The old place of names that are now in `jevoss.backends.function`."""

from jevoss.backends.function import CLEAN_UP_SECONDS as CLEAN_UP_SECONDS
from jevoss.backends.function import TimeLimit as TimeLimit
from jevoss.backends.function import Worker as Worker
from jevoss.backends.function import in_own_task as in_own_task
from jevoss.backends.function import on_callers_thread as on_callers_thread
from jevoss.backends.function import on_main_thread as on_main_thread
from jevoss.backends.function import run_in_background as run_in_background
from jevoss.backends.function import run_to_end as run_to_end
from jevoss.backends.function import time_limit as time_limit
from jevoss.backends.function import without_blocking as without_blocking
