"""Wall time, CPU time and peak memory of whole commands, start-up included. Needs a Unix-like system."""

import json
import os
import statistics
import subprocess
import sys
from typing import NamedTuple

# A child inherits its parent's peak memory, so a small process of its own starts and measures each command.
_MEASURE = """
import json, os, subprocess, sys, time
began = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(json.dumps([status, time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss]))
"""
_RSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10
_KEYS = dict.fromkeys(("TYPESAFE_API_KEY", "JEV_API_KEY", "KEY"), "dummy")


class Timing(NamedTuple):
    wall: float
    cpu: float
    mb: float

    def __str__(self):
        return f"{self.wall:.2f} s, CPU {self.cpu:.2f} s, {self.mb:.0f} MB"


def timed(folder, *commands, env=None):
    """The commands, one after another. Each must succeed."""
    timings = []
    for command in commands:
        words = [sys.executable, "-S", "-c", _MEASURE, *map(str, command)]
        done = subprocess.run(words, cwd=folder, env=os.environ | _KEYS | (env or {}), capture_output=True, check=True)
        status, *figures = json.loads(done.stdout)
        if status:
            raise SystemExit(f"{command} failed:\n{done.stderr.decode()[-2000:]}")
        timings.append(figures)
    walls, cpus, peaks = zip(*timings, strict=True)
    return Timing(sum(walls), sum(cpus), max(peaks) / _RSS_PER_MB)


def medians(measures, seconds, most=11):
    """Each measure's median figures. They take turns, and each repeats until it has had `seconds`, or `most` runs."""
    runs = {name: [] for name in measures}
    for _ in range(most):
        for name, measure in measures.items():
            if not runs[name] or sum(run.wall for run in runs[name]) < seconds:
                runs[name].append(measure())
    return {name: Timing(*map(statistics.median, zip(*each, strict=True))) for name, each in runs.items()}
