import json

import numpy as np

import jevoss
from jevoss.analysis.run_reader import read_table
from jevoss.runs.log import CALLS, Run
from tests.support.models import make_items


def say_yes(request):
    return {"answers": {name: {"noul": 0.9} for name in request["questions"]}}


def saved_run(folder, n):
    jevoss.evaluate(make_items(n, ("noul",)), target=say_yes, run=folder)
    lines = (folder / CALLS).read_bytes().splitlines()
    return sorted(map(json.loads, lines), key=lambda record: record["item"])


def write_calls(folder, records):
    (folder / CALLS).write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")


def test_each_item_has_its_time_and_model(tmp_path):
    records = saved_run(tmp_path / "run", 4)
    for record, time, model in zip(records, (10.5, None, 30, 40), ("b", "a", "b", None), strict=True):
        record["time"], record["reply"]["model"] = time, model
    records[2] = {"item": 2, "time": 30, "failure": {"cause": "timeout", "message": "late"}}
    write_calls(tmp_path / "run", records)
    traffic = read_table(Run(tmp_path / "run")).traffic
    np.testing.assert_array_equal(traffic.item_time, [10.5, np.nan, 30, 40])
    assert traffic.item_model.tolist() == [0, 1, -1, -1]
    assert traffic.model_names == ["b", "a"]
