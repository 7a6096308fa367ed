import pytest

from jevoss.data.items import Source
from jevoss.data.load import load_suite, suite_from
from jevoss.data.manifest import source_files

REQUEST = '{"q": {"type": "noul", "instructions": "Is it?"}}'


def test_a_suite_lists_every_file_that_it_was_built_from(write, tmp_path):
    names = ["suite/m.toml", "data/t.csv", "q.json", "rows.txt"]
    contents = ['[source]\nfile = "../link.csv"\n', "text\na\n", REQUEST, "0"]
    for name, content in zip(names, contents, strict=True):
        write(name, content)
    (tmp_path / "link.csv").symlink_to(tmp_path / "data/t.csv")
    suite = load_suite(Source(names[0], questions="q.json", rows="rows.txt"))
    paths = tuple(str(tmp_path.resolve() / name) for name in names)
    assert suite.files == source_files(suite.source) == paths
    assert suite_from(["a"], Source("items", questions="q.json")).files == paths[2:3]
    assert load_suite(Source(names[1], questions=REQUEST)).files == paths[1:2]


def test_copies_of_built_in_suites_are_listed(write, tmp_path):
    copies = {
        "boolq": write("google/boolq/data/validation.parquet", ""),
        "toolace": write("InternLM/Intern-Decision/benchmarks/accuracy-v1/toolace/test.jsonl", ""),
    }
    for name, copy in copies.items():
        manifest, data = source_files(Source(name, data_dir=str(tmp_path)))
        assert (manifest.endswith(f"{name}.toml"), data) == (True, copy)
    assert source_files(Source("starter"))[1].endswith("starter.jsonl")


@pytest.mark.parametrize("content", [None, "=", b"\xff", "source = 3", "[source]\nfile = 3", '[source]\ngithub = "a"'])
def test_a_missing_or_faulty_manifest_raises_nothing(write, tmp_path, content):
    path = str(tmp_path / "m.toml") if content is None else write("m.toml", content)
    assert source_files(Source(path, questions="{", rows="a\0")) == (path,)
