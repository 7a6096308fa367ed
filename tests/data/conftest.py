from pathlib import Path

import pytest

from jevoss.data.items import Source
from jevoss.data.load import load_suite
from jevoss.errors import InputError


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


@pytest.fixture
def load(write):
    """Loads a file of this content, with its items in order of id."""

    def load(name, content, **options):
        suite = load_suite(Source(write(name, content), **options), show_text=True)
        suite.items.sort(key=lambda item: item.id)
        return suite

    return load


@pytest.fixture
def refusal(load):
    """The message with which a file of this content is refused."""

    def refusal(name, content, **options):
        with pytest.raises(InputError) as caught:
            load(name, content, **options)
        return str(caught.value)

    return refusal


@pytest.fixture
def repository():
    return Path(__file__).resolve().parents[2]


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    """`datasets`, offline and with an empty cache."""
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr("jevoss.data.remote.cache_folder", lambda: tmp_path / "copies")
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return datasets
