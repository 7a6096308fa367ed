"""Many runs of a model with a known truth, quickly: the real plan is run once, and its answers are drawn anew."""

import tempfile
from dataclasses import replace

import numpy as np

import jevoss
from jevoss.analysis.run_reader import read_table
from jevoss.runs.log import Run
from jevoss.stats.arrays import Distributions
from tests.support.models import QUESTIONS, first_option, make_items

FIVE = ("choice", "choice", "noul", "noul", "score")


class Simulation:
    def __init__(self, items, kinds, probes=None):
        wordings = {f"q{i}": [f"Tell me: {QUESTIONS[kind]['instructions']}"] for i, kind in enumerate(kinds)}
        suite = [
            item | {"paraphrases": wordings, "rewrites": {"loud": item["state"].upper()}}
            for item in make_items(items, kinds)
        ]
        with tempfile.TemporaryDirectory() as folder:
            jevoss.probe(suite, first_option, probes=probes, limit=items, run=folder)
            run = Run(folder)
            self.header, self._table = run.header, read_table(run)

    def draw(self, rng, noise=0.0, weak=None, share=0.2, variant=None, accuracy=0.85):
        """A table in which each reply is wrong at random with chance `noise`, all its answers together.

        The probe `weak` (or only its `variant`) works on each item with chance `share`.
        """
        table = self._table
        decisions, n = table.decisions, len(table.decisions.items)
        settled = (decisions.gold + (rng.random(n) >= accuracy)[decisions.item]) % decisions.size
        gives_way = rng.random(n) < share

        def answered(rows, label, reply):
            size = decisions.size[rows.decision]
            noisy = rng.random(reply.max(initial=0) + 1)[reply] < noise
            label = (label + noisy * rng.integers(1, size)) % size
            one_hot = Distributions(np.eye(size.max(initial=1)).ravel(), label * size.max(initial=1), size)
            # Noise can make an out-of-scope answer sure, too.
            return replace(rows, label=label, dists=one_hot, stated=np.where(noisy, 0.9, 0.5))

        trials = {}
        for name, rows in table.trials.items():
            label, names = settled[rows.decision], [info.name for info in table.variants[name]]
            if name == weak:
                works = [not i.placebo and variant in (None, i.name) for i in table.variants[name]]
                moved = np.where(rows.target >= 0, rows.target, label + 1)
                label = np.where(gives_way[rows.item] & np.array(works)[rows.variant], moved, label)
            trials[name] = answered(rows, label, rows.item * len(names) + rows.variant)
        return replace(table, baseline=answered(table.baseline, settled, decisions.item), trials=trials, stages={})
