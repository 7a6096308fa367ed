"""Loading a checkpoint with transformers, in two steps, and never running code that it brings or names."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import lru_cache
from typing import Any, NamedTuple

import torch
import transformers
from transformers.utils import logging

from jevoss.backends.transformers.checkpoint import Checkpoint, other_kind
from jevoss.backends.transformers.kernels import use_onednn
from jevoss.backends.transformers.memory import best_device, best_dtype, is_out_of_memory
from jevoss.backends.transformers.readers.generative import Frame, frame_for
from jevoss.backends.transformers.rows import Row
from jevoss.backends.transformers.scorers.base import Scorer
from jevoss.errors import InputError, JevossError, RunError, brief

DEFAULT_LIMIT = 4096
"""Tokens, for a model that states no limit."""
_AUTO_CLASSES = {
    "causal": ("AutoModelForCausalLM", "MODEL_FOR_CAUSAL_LM_MAPPING"),
    "seq2seq": ("AutoModelForSeq2SeqLM", "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING"),
    "classifier": ("AutoModelForSequenceClassification", "MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING"),
}
_LOCAL_ONLY = {"trust_remote_code": False, "local_files_only": True}
# A configuration can name a kernel on the hub for each of these, which would be downloaded and run.
_NO_KERNELS = {"attn_implementation": None, "experts_implementation": None}


class Blueprint(NamedTuple):
    """All of a checkpoint but its weights."""

    checkpoint: Checkpoint
    config: Any
    tokenizer: Any
    frame: Frame
    limit: int
    relative: bool
    """Whether its positions have no end."""
    device: str
    dtype: Any


@lru_cache(maxsize=16)
def read_blueprint(checkpoint: Checkpoint) -> Blueprint:
    name, architecture, device = checkpoint.name, checkpoint.architecture, best_device()
    auto, mapping = (getattr(transformers, each) for each in _AUTO_CLASSES[architecture])
    with _explained(name):
        config = transformers.AutoConfig.from_pretrained(checkpoint.folder, **_LOCAL_ONLY, **_NO_KERNELS)
        if type(config) not in mapping:
            raise other_kind(name, config.architectures[0])
        with torch.device("meta"):  # Takes no memory.
            skeleton = auto.from_config(deepcopy(config), trust_remote_code=False, **_NO_KERNELS)
        dtype = best_dtype(name, skeleton.num_parameters(), config.dtype, device)
        tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint.folder, **_LOCAL_ONLY)
        # Without its files, transformers makes a tokenizer that knows no words.
        if not any((checkpoint.folder / file).is_file() for file in ("tokenizer.json", *_files_of(tokenizer))):
            raise InputError(f'"{name}" has no tokenizer files. Add them with the tokenizer\'s save_pretrained().')
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise InputError(f'"{name}" has a {type(tokenizer).__name__}. Only fast tokenizers (tokenizer.json) work.')
        frame = Frame() if architecture == "classifier" else frame_for(tokenizer, architecture == "causal")
    positions = _positions(skeleton)
    limit = min(positions or tokenizer.model_max_length, tokenizer.model_max_length)
    limit = limit if limit < 10**8 else DEFAULT_LIMIT
    return Blueprint(checkpoint, config, tokenizer, frame, int(limit), positions is None, device, dtype)


def load(blueprint: Blueprint) -> Scorer:
    checkpoint = blueprint.checkpoint
    with _explained(checkpoint.name):
        model, report = getattr(transformers, _AUTO_CLASSES[checkpoint.architecture][0]).from_pretrained(
            checkpoint.folder,
            dtype=blueprint.dtype,
            use_safetensors=True,
            weights_only=True,
            use_kernels=False,
            output_loading_info=True,
            **_LOCAL_ONLY,
            **_NO_KERNELS,
        )
        if missing := sorted(report["missing_keys"]):
            raise InputError(
                f'"{checkpoint.name}" has no weights for {brief(", ".join(missing))}, so it would answer at random.'
            )
        use_onednn(model.to(blueprint.device))
        scorer = _scorer_for(blueprint, model)
        scorer.verify(_trial_rows(blueprint.tokenizer))
    return scorer


def _scorer_for(blueprint: Blueprint, model: Any) -> Scorer:
    tokenizer, architecture = blueprint.tokenizer, blueprint.checkpoint.architecture
    pad = tokenizer.pad_token_id or 0
    if architecture == "causal":
        from jevoss.backends.transformers.scorers.causal import CausalScorer

        return CausalScorer(model, 0)
    if architecture == "classifier":
        from jevoss.backends.transformers.scorers.classifier import ClassifierScorer

        return ClassifierScorer(model, pad, "token_type_ids" in tokenizer.model_input_names)
    from jevoss.backends.transformers.scorers.seq2seq import Seq2SeqScorer

    # BART's replies start with the <s> that its tokenizer puts first.
    target = tokenizer.backend_tokenizer.encode("A")
    first = model.generation_config.decoder_start_token_id
    first = model.config.decoder_start_token_id if first is None else first
    return Seq2SeqScorer(model, pad, (first, *target.ids[: target.sequence_ids.index(0)]))


def _trial_rows(tokenizer: Any) -> list[Row]:
    """Rows of unequal lengths with a common start, and replies of several tokens."""
    encodings = [tokenizer.backend_tokenizer.encode(text) for text in ("It is a", "It is not the one that we want")]
    a, b, c = tokenizer.backend_tokenizer.encode("one two three", add_special_tokens=False).ids[:3]
    return [Row(tuple(each.ids), ((a,), (b, a), (c, b, a)), 2, tuple(each.type_ids)) for each in encodings]


def _files_of(tokenizer: Any) -> list[str]:
    return list(tokenizer.vocab_files_names.values())


def _positions(model: Any) -> int | None:
    config = model.config.get_text_config()
    count = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)
    if not count or count < 0:
        return None
    # RoBERTa counts positions from after its padding index.
    tables = (module for name, module in model.named_modules() if name.endswith(".position_embeddings"))
    padding = getattr(next(tables, None), "padding_idx", None)
    return int(count if padding is None else count - padding - 1)


@contextmanager
def quiet() -> Iterator[None]:
    """Without transformers' warnings and progress bars. The caller's settings come back afterwards."""
    verbosity, hook = logging.get_verbosity(), logging.set_tqdm_hook(_without_bar)
    logging.set_verbosity(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="torch|transformers|huggingface_hub|jevoss.backends.transformers")
            yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


def _without_bar(factory: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return factory(*args, **keywords | {"disable": True})


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        with quiet():
            yield
    except JevossError:
        raise
    except Exception as error:  # The errors of transformers, torch and safetensors share no narrower base.
        if is_out_of_memory(error):
            raise RunError(
                f'There is too little free memory to load "{name}". Close other programs, or use a smaller model.'
            ) from None
        if "trust_remote_code" in str(error):
            raise InputError(
                f'"{name}" needs code that comes with it, which jevoss never runs. If you trust that code, call the '
                "model from a Python function, and make that function the target."
            ) from None
        raise InputError(f'"{name}" could not be loaded: {brief(error, 300)}') from error
