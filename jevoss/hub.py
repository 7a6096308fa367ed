"""Finding a model's files, in a folder or on the Hugging Face hub."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jevoss.errors import InputError, RunError, brief


def user_folder(name: str) -> Path | None:
    """None for a name that may be on the hub."""
    # pathlib raises on an unknown user, and on a name that is too long.
    path = os.path.expanduser(name)  # noqa: PTH111
    if os.path.isdir(path):  # noqa: PTH112
        return Path(path).resolve()
    if os.path.exists(path) or not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name):  # noqa: PTH110
        raise InputError(f'There is no folder "{brief(name, 200)}". Name the folder that holds the model\'s files.')
    return None


def download(name: str, files: Sequence[str], **options: Any) -> Path:
    """The folder, named for its commit, in which the hub's cache has those of `files` that the model has."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with disable_progress_bars():
            return Path(snapshot_download(name, allow_patterns=list(files), **options))
    except GatedRepoError:
        raise InputError(f'"{name}" is gated. Accept its terms on Hugging Face, and set HF_TOKEN.') from None
    except (RepositoryNotFoundError, HFValidationError):
        raise InputError(
            f'"{brief(name)}" is neither a folder nor a model on Hugging Face. Check the name. '
            "A private model needs HF_TOKEN."
        ) from None
    except Exception as error:  # The hub's client also lets through the errors of its HTTP and Xet libraries.
        raise RunError(
            f'"{name}" is not a folder, and could not be downloaded from Hugging Face. Check the name and the network, '
            f"or give --model a folder that holds a copy. The cause: {brief(error.__cause__ or error, 200)}"
        ) from None
    finally:
        logger.setLevel(level)
