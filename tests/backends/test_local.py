"""The embedded backend, on the real model. It is downloaded on the first run."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import threading
from itertools import permutations

import huggingface_hub
import numpy as np
import pytest

import jevoss
from jevoss.backends import BACKENDS
from jevoss.backends.base import CallError
from jevoss.backends.local import Local
from jevoss.backends.prices import estimate_cost
from jevoss.embedder import MAX_CHARACTERS, TOKENIZER, WEIGHTS, Embedder, find_folder
from jevoss.errors import InputError
from jevoss.protocol import Request, read_reply
from jevoss.target import Target
from jevoss.targets import resolve

MODEL = "Xenova/all-MiniLM-L6-v2"
SHELVES = {"fruit": "Apples, pears and berries", "tools": "Hammers, saws and drills", "music": "Guitars and pianos"}
SHELF = {"type": "choice", "instructions": "Which shelf?", "criteria": SHELVES}
WEATHER = {"type": "score", "criteria": ["Sunny and calm", "Light rain", "A violent hurricane"]}
PET = {"type": "noul", "instructions": "Is this about a dog?"}
FILLER = "The committee met again and noted the minutes. "


def make(model=MODEL):
    return Local(Target(name="local", backend="local", model=str(model)))


def opened(model=MODEL):
    backend = make(model)
    asyncio.run(backend.open())
    return backend


@pytest.fixture(scope="module")
def backend():
    return opened()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "onnx").mkdir()
    for name in (TOKENIZER, WEIGHTS):
        shutil.copy(find_folder(MODEL) / name, tmp_path / name)
    return tmp_path


@pytest.fixture
def no_hub(monkeypatch, backend):
    def refuse(*args, **kwargs):
        raise OSError("no route to the hub")

    monkeypatch.setattr(huggingface_hub.HfApi, "repo_info", refuse)


def reply(backend, state, question=SHELF, abstain=False):
    request = Request(state, {"q": question}, abstain=abstain)
    return read_reply(asyncio.run(backend.send(request)).reply, request)


def answer(*args, **kwargs):
    return reply(*args, **kwargs).answers["q"]


def test_is_registered():
    assert BACKENDS.get("local") is Local


@pytest.mark.parametrize(
    ("state", "label"),
    [
        ("A ripe banana", "fruit"),
        ("A cordless screwdriver", "tools"),
        ({"item": {"names": ["violin", "cello"], "count": 2, "used": False, "note": None}}, "music"),
        (["mango", "peach"], "fruit"),
    ],
)
def test_chooses_the_option_nearest_in_meaning(backend, state, label):
    assert answer(backend, state).label == label


def test_reads_both_names_and_descriptions(backend):
    named = {"type": "choice", "criteria": dict.fromkeys(SHELVES)}
    described = {"type": "choice", "criteria": {"a": {"holds": ["hammers", "saws"]}, "b": "Apples and pears"}}
    assert answer(backend, "A ripe banana", named).label == "fruit"
    assert [answer(backend, state, described).label for state in ("A chisel", "A ripe banana")] == ["a", "b"]


def test_scores_by_the_description_of_each_level(backend):
    states = ("Blue sky and sunshine", "Some drizzle", "A typhoon flattened the town")
    assert [answer(backend, state, WEATHER).label for state in states] == ["0", "1", "2"]


@pytest.mark.parametrize(
    "question",
    [
        PET,
        {"type": "noul", "criteria": {"true": "About a dog", "false": "About interest rates"}},
        {"type": "noul", "criteria": {"true": "About a dog", "false": None}},
        {"type": "noul", "criteria": {"false": "About interest rates"}},
    ],
)
def test_answers_a_noul_with_any_of_its_sides_described(backend, question):
    assert answer(backend, "My dog is a friendly puppy", question).label == "yes"
    assert answer(backend, "The bank raised interest rates", question).label == "no"


@pytest.mark.parametrize(("question", "near"), [(SHELF, "A ripe apple"), (WEATHER, "Light drizzle")])
def test_abstains_only_when_allowed_and_no_option_is_near(backend, question, near):
    far = "The appeal court overturned the verdict"
    assert answer(backend, far, question, abstain=True).label == "unknown"
    assert answer(backend, far, question).label != "unknown"
    assert answer(backend, near, question, abstain=True).label != "unknown"


def test_option_order_changes_no_probability(backend):
    seen = set()
    for order in permutations(SHELVES):
        got = answer(backend, "A wooden thing", {"type": "choice", "criteria": {key: SHELVES[key] for key in order}})
        seen.add((got.label, *sorted(zip(order, got.probs, strict=True))))
    assert len(seen) == 1


def test_tied_options_are_settled_without_regard_to_order(backend):
    # The model folds case, so these two are one text to it.
    got = [answer(backend, "A drink", {"type": "choice", "criteria": dict.fromkeys(o)}) for o in permutations("aA")]
    assert got[0] == got[1]
    assert got[0].probs == (0.5, 0.5)


def test_a_reply_does_not_depend_on_what_else_is_asked(backend):
    requests = [Request(FILLER * n + "A plum", {"a": SHELF, "b": WEATHER, "c": PET}) for n in range(0, 40, 5)]
    fresh = opened()

    async def together():
        return await asyncio.gather(*map(fresh.send, reversed(requests)))

    alone = [asyncio.run(backend.send(request)) for request in requests]
    assert asyncio.run(together())[::-1] == alone
    assert read_reply(alone[0].reply, requests[0]).answers["a"] == answer(backend, "A plum")


def test_vectors_match_the_models_published_recipe():
    """Mean pooling over the tokeniser's own padded batch, as the model card has it."""
    embedder = Embedder(MODEL)
    import onnxruntime
    from tokenizers import Tokenizer

    text = "The lift stopped between floors twice today."
    tokenizer = Tokenizer.from_file(str(find_folder(MODEL) / TOKENIZER))
    encoding = (tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer).encode(text)
    feed = {"input_ids": encoding.ids, "attention_mask": encoding.attention_mask, "token_type_ids": encoding.type_ids}
    session = onnxruntime.InferenceSession(find_folder(MODEL) / WEIGHTS)
    states = session.run(None, {name: np.array([values], dtype=np.int64) for name, values in feed.items()})[0][0]
    mean = np.average(states, axis=0, weights=encoding.attention_mask)
    assert embedder.embed(text).vector @ mean / np.linalg.norm(mean) > 0.98


def test_reads_past_the_models_512_positions(backend):
    fruit, music = (reply(backend, FILLER * 80 + end * 20) for end in ("Apples and plums. ", "Guitars and drums. "))
    assert fruit.usage.input_tokens > 720
    assert not fruit.truncated
    assert fruit.answers["q"].probs[0] > music.answers["q"].probs[0] + 0.1


def test_reports_a_cut_exactly_when_tokens_were_dropped(backend, monkeypatch):
    monkeypatch.setattr("jevoss.embedder.MAX_TOKENS", 600)
    whole, cut = (reply(backend, "pear " * n) for n in (600, 601))
    assert (whole.truncated, cut.truncated) == (False, True)
    assert whole.usage == cut.usage
    assert reply(backend, " " * MAX_CHARACTERS + "pear").truncated


def test_counts_tokens(backend):
    one, three = reply(backend, "pear"), reply(backend, "pear pear pear")
    assert three.usage.input_tokens == one.usage.input_tokens + 2
    assert (one.usage.output_tokens, one.model) == (0, MODEL)


@pytest.mark.parametrize(("price", "per_token"), [(None, 0), ("10,1000", 10e-6)])
def test_the_estimate_and_the_report_use_the_same_price(price, per_token):
    items = [{"state": FILLER, "questions": {"q": SHELF}}]
    cost = jevoss.evaluate(items, backend="local", price=price)["cost"]
    assert cost["input_tokens"] and cost["total"] == pytest.approx(cost["input_tokens"] * per_token)
    estimate = estimate_cost(resolve("local", price=price), 1, len(json.dumps(items[0])))
    assert cost["total"] <= estimate <= 10 * cost["total"]


def test_a_special_token_in_the_state_is_read_as_text(backend):
    assert reply(backend, "[SEP]") == reply(backend, "[ sep ]")


@pytest.mark.parametrize("state", ["", {}, "抹茶 🍵\x00"])
def test_answers_empty_and_foreign_states(backend, state):
    assert sum(answer(backend, state).probs) == pytest.approx(1)


def test_embeds_options_once_and_states_every_time_off_the_event_loop(monkeypatch):
    seen, embed = [], Embedder.embed

    def spy(self, text):
        seen.append((text, threading.current_thread()))
        return embed(self, text)

    monkeypatch.setattr(Embedder, "embed", spy)
    backend = opened()
    seen.clear()
    for _ in range(2):
        reply(backend, "A collar", PET)
    assert [text for text, _ in seen] == ["A collar", PET["instructions"], "A collar"]
    assert threading.current_thread() not in [thread for _, thread in seen]


def test_a_cached_model_opens_without_the_hub_and_describes_itself_the_same_way(no_hub):
    first, second = (asyncio.run(make().open()) for _ in range(2))
    assert first == second
    assert first["models"][0]["name"] == MODEL


def test_a_folder_gives_the_same_answers(backend, folder, no_hub):
    assert answer(opened(folder), "A plum") == answer(backend, "A plum")


def test_a_failed_download_names_the_model_and_the_cause(no_hub):
    with pytest.raises(CallError, match=r"example/absent.*could not be downloaded.*no route") as caught:
        opened("example/absent")
    assert caught.value.cause == "denied"


@pytest.mark.parametrize("name", [TOKENIZER, WEIGHTS])
def test_a_damaged_or_missing_file_is_explained(folder, name):
    (folder / name).write_bytes(b"not a model")
    with pytest.raises(CallError, match="could not be loaded"):
        opened(folder)
    (folder / name).unlink()
    with pytest.raises(CallError, match=f"has no {name}"):
        opened(folder)


def test_a_classifier_in_onnx_is_not_taken_for_an_embedding_model(folder):
    # A name of the same length keeps the file valid.
    (folder / WEIGHTS).write_bytes((folder / WEIGHTS).read_bytes().replace(b"last_hidden_state", b"classifier_logits"))
    with pytest.raises(CallError, match=r"gives logits.*--backend transformers"):
        opened(folder)


def test_without_the_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr("jevoss.embedder.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'pip install "\.\[local\]"'):
        make()


def test_telemetry_is_off_before_onnx_runtime_starts(backend):
    script = f"""
import asyncio, os, sys
from jevoss.backends.local import Local, Target

def watch(event, args):
    if event == "import" and args[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)

sys.addaudithook(watch)
asyncio.run(Local(Target(name="local", model={MODEL!r})).open())
"""
    env = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, encoding="utf-8", check=True)
    assert done.stdout.strip() == "1"
