import asyncio
import json
import shlex
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import jevoss
from jevoss.protocol import NoAnswer, Request
from tests.support.checkpoints import PET, SHELF, TEMPLATE, backend_for, loaded, make_checkpoint, replies, reply, torch

ITEMS = [
    {
        "id": str(n),
        "state": f"Note {n} " + "is long " * (n % 7),
        "questions": {"q": SHELF},
        "targets": {"q": {"label": "fruit"}},
    }
    for n in range(100)
]


@pytest.fixture
def model():
    return make_checkpoint("model", "llama", "CausalLM", template=TEMPLATE)


def before_each_batch(model, action):
    """`action` is given the number of tokens."""
    reply(model, "", PET)
    (scorer,) = loaded()

    def hook(module, inputs):
        action(inputs[0].numel())

    scorer.model.get_input_embeddings().register_forward_pre_hook(hook)
    return scorer


def test_batches_hold_similar_lengths_within_the_budget():
    from jevoss.backends.transformers.scorers import by_length

    lengths = [500, 10, 11, 5000, 12, 490, 100, 510]
    assert list(by_length(lengths, int, 1024)) == [[10, 11, 12], [100], [490, 500], [510], [5000]]


def test_a_run_is_batched_off_the_event_loop(model):
    threads = []
    before_each_batch(model, lambda _: threads.append(threading.current_thread()))
    assert jevoss.evaluate(ITEMS, "transformers:model")["metrics"]["accuracy"]
    assert len(threads) < len(ITEMS) / 2 and threading.current_thread() not in threads


@pytest.mark.parametrize(("family", "task"), [("llama", "CausalLM"), ("t5", "Seq2SeqLM")])
def test_batching_is_not_taken_for_noise(family, task):
    report = jevoss.probe(ITEMS[:40], f"transformers:{make_checkpoint('model', family, task)}", probes="determinism")
    repeats = report["probes"]["determinism"]
    assert repeats["verdict"] != "weak" and repeats["flip_rate"]["value"] == 0


def test_time_in_the_queue_is_no_time_out(model, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("jevoss.backends.transformers.engine.clock", lambda: now[0])
    before_each_batch(model, lambda _: time.sleep(0.01) or now.append(now.pop() + 0.004))
    report = jevoss.evaluate(ITEMS, "transformers:model", timeout=0.005, run="run")
    records = [json.loads(line) for line in Path("run/calls.jsonl").read_text().splitlines()]
    assert report["status"] == "complete" and [("reply" in each, each["attempts"]) for each in records] == [
        (True, 1)
    ] * len(ITEMS)


def test_work_that_takes_too_long_is_stopped_at_the_next_layer(model):
    scorer, reached = before_each_batch(model, lambda _: time.sleep(0.05)), []
    scorer.model.lm_head.register_forward_hook(lambda *_: reached.append(True))
    assert (reply(model, "A plum", PET, timeout=0.01).cause, reached) == ("timeout", [])


def test_closing_stops_the_work(model):
    started, closing, batches = threading.Event(), threading.Event(), []
    before_each_batch(model, lambda tokens: (batches.append(tokens), started.set(), closing.wait(30)))

    async def interrupt(backend):
        await backend.open()
        sending = asyncio.gather(*(backend.send(Request(item["state"], {"q": SHELF})) for item in ITEMS))
        await asyncio.to_thread(started.wait, 30)
        asyncio.get_running_loop().call_soon(closing.set)
        await backend.close()
        sending.cancel()
        await asyncio.gather(sending, return_exceptions=True)

    asyncio.run(interrupt(backend_for(model)))
    assert len(batches) == 1


def test_a_batch_that_runs_out_of_memory_is_split(model):
    requests = [Request(state, {"q": PET}) for state in ("A plum", "7" * 400, "A pear", "A fig")]
    expected = replies(model, requests)
    before_each_batch(model, lambda tokens: tokens > 400 and torch.empty(2**50))
    got = replies(model, requests)
    assert (got[1].cause, got[1].message) == ("rejected", "the model failed")
    for at in (0, 2, 3):
        assert got[at].answers["q"].probs == pytest.approx(expected[at].answers["q"].probs, abs=1e-5)


def test_output_that_is_not_a_number_is_no_answer(model):
    before_each_batch(model, lambda _: None).model.lm_head.register_forward_hook(lambda _, __, out: out * torch.nan)
    assert isinstance(reply(model, "A plum", PET).answers["q"], NoAnswer)


def test_compare_names_checkpoints_and_the_commands_in_its_report_work(model, cli):
    make_checkpoint("my models/step=2", "t5", "Seq2SeqLM")
    Path("items.jsonl").write_text("\n".join(map(json.dumps, ITEMS[:12])))
    targets = ["transformers:model", "transformers:my models/step=2", "again=transformers:./model"]
    done = cli("compare", *targets, "--suite", "items.jsonl", "--probes", "permutation", "--run", "runs", "--json")
    assert done.code == 0, done.err
    reports = json.loads(done.out)["targets"]
    assert [each["target"]["name"] for each in reports] == ["model", "my models/step=2", "again"]
    repeated = json.loads(cli(*shlex.split(reports[1]["settings"]["command"])[1:], "--json").out)
    assert repeated["metrics"]["brier"]["value"] == pytest.approx(reports[1]["metrics"]["brier"]["value"], abs=1e-5)
    assert cli(*shlex.split(reports[0]["findings"][0]["replay"])[1:]).code == 0


def test_a_given_price_is_charged(model):
    cost = jevoss.evaluate(ITEMS[:3], "transformers:model", price="10,0")["cost"]
    assert cost["input_tokens"] and cost["total"] == pytest.approx(cost["input_tokens"] * 10e-6)


def test_nothing_but_jevoss_writes_to_the_terminal(model):
    Path("items.jsonl").write_text(json.dumps(ITEMS[0] | {"state": "7" * 5000}))
    Path("jevoss.toml").write_text("[project]")  # Without one, jevoss prints the lines to save.
    words = ["eval", "items.jsonl", "--backend", "transformers", "--model", model, "--run", "run"]
    done = subprocess.run([sys.executable, "-m", "jevoss", *words], capture_output=True, encoding="utf-8", check=True)
    assert done.stderr.splitlines() == ["model: 1 item, 1 request, estimated cost $0.", "Saved in run"]
    assert "cut the input of 1 of 1 items" in done.stdout
