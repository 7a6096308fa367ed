"""The models that this process holds in memory, and the one thread that loads and runs them."""

import gc
from collections.abc import Callable, Collection, Sequence
from functools import cache

import torch

from jevoss.backends.threads import Worker
from jevoss.backends.transformers import loading
from jevoss.backends.transformers.checkpoint import Checkpoint
from jevoss.backends.transformers.loading import Blueprint
from jevoss.backends.transformers.memory import release
from jevoss.backends.transformers.rows import Row
from jevoss.backends.transformers.scorers.base import Scorer, Scores


class Engine:
    """Apart from `worker`, it may be used only on the worker's thread."""

    def __init__(self) -> None:
        self.worker = Worker()
        self.proven: set[Checkpoint] = set()
        """Those that have been loaded without an error."""
        self.loaded: dict[Checkpoint, Scorer] = {}
        self._between_layers: Callable[[], None] = lambda: None

    def scorer(self, blueprint: Blueprint, keep: Collection[str]) -> Scorer:
        """A model stays loaded until another one is, unless its name is in `keep`."""
        checkpoint = blueprint.checkpoint
        if checkpoint not in self.loaded:
            spare = [each for each in self.loaded if each.name not in keep or each.name == checkpoint.name]
            for each in spare:
                del self.loaded[each]
            if spare:
                gc.collect()
                release(blueprint.device)
            scorer = self.loaded[checkpoint] = loading.load(blueprint)
            self.proven.add(checkpoint)
            for layers in scorer.model.modules():
                for layer in layers if isinstance(layers, torch.nn.ModuleList) else ():
                    layer.register_forward_pre_hook(lambda *_: self._between_layers())
        return self.loaded[checkpoint]

    def score(self, scorer: Scorer, rows: Sequence[Row], between_layers: Callable[[], None]) -> Scores:
        """`between_layers` may raise, which is the only way to stop a thread's work."""
        self._between_layers = between_layers
        try:
            with loading.quiet():
                return scorer.score(rows)
        finally:
            self._between_layers = lambda: None


@cache
def engine() -> Engine:
    return Engine()
