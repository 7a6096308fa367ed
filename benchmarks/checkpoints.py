"""The transformers backend beside llm2jev and the zero-shot pipeline, on AG News and the same cores.

Run with the `transformers` and `suites` extras: python -m benchmarks.checkpoints [CASE ...] [--items N]
llm2jev gets an environment of its own, with the same torch and transformers. Needs Linux.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from http.client import HTTPConnection
from importlib.metadata import version
from pathlib import Path

from benchmarks.timing import Timing, timed
from benchmarks.tools import installed, scratch, write_lines
from jevoss.backends import prompt
from jevoss.backends.prompt import option_texts
from jevoss.backends.transformers.checkpoint import download_weights, find_checkpoint
from jevoss.data.items import Source
from jevoss.data.load import load_suite
from jevoss.protocol import Request

CAUSAL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NLI = "facebook/bart-large-mnli"
GENERATIVE = {
    "google/flan-t5-small": "Seq2SeqLM",
    "google/flan-t5-base": "Seq2SeqLM",
    CAUSAL: "CausalLM",
    "openai-community/gpt2": "CausalLM",
}
PIPELINE = """
import json, sys, transformers
texts, labels = json.load(open("pipeline.json"))
classify = transformers.pipeline("zero-shot-classification", sys.argv[1])
results = classify(texts, labels, batch_size=int(sys.argv[2]))
scores = [[each["scores"][each["labels"].index(label)] for label in labels] for each in results]
json.dump(scores, open("scores.json", "w"))
"""
PLAIN = """
import json, sys, torch, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
for messages in json.load(open("chats.json")):
    inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    with torch.inference_mode():
        model(**inputs, logits_to_keep=1, use_cache=False).logits.softmax(-1)
"""
CHECKOUT = {"PYTHONPATH": str(Path(__file__).resolve().parent.parent)}


def evaluate(folder, items, *options):
    """The time of `jevoss eval`, and each item's probabilities."""
    write_lines(folder / "items.jsonl", ({"id": i.id, "state": i.state, "questions": i.questions} for i in items))
    run = folder / f"run-{time.time_ns()}"
    timing = timed(
        folder, [sys.executable, "-m", "jevoss", "eval", "items.jsonl", "--run", run, *options], env=CHECKOUT
    )
    calls = [json.loads(line) for line in (run / "calls.jsonl").read_text(encoding="utf-8").splitlines()]
    ids = [json.loads(line)["id"] for line in (run / "items.jsonl").read_text(encoding="utf-8").splitlines()]
    answers = {ids[call["item"]]: call["reply"]["answers"]["section"] for call in calls}
    return timing, [list(answers[item.id]["probabilities"].values()) for item in items]


def llm2jev(folder, items, model):
    """From starting the server to the last answer, and the same from when it was ready. jevoss is the client."""
    same = [f"{name}=={version(name).partition('+')[0]}" for name in ("torch", "transformers")]
    program = installed("llm2jev", "llm2jev==0.6.1", "accelerate", *same) / "llm2jev"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    began = time.perf_counter()
    words = [program, "--model", model, "--backend", "hf", "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until_ready(server, port)
            ready = time.perf_counter() - began
            # A call that timed out would be sent again, and counted against the server.
            client, _ = evaluate(folder, items, "--endpoint", f"http://127.0.0.1:{port}", "--timeout", 3600)
        finally:
            server.terminate()
        usage = os.wait4(server.pid, 0)[2]
    cpu = usage.ru_utime + usage.ru_stime + client.cpu
    print(f"    llm2jev was ready after {ready:.1f} s")
    return Timing(ready + client.wall, cpu, usage.ru_maxrss / 2**10)


def wait_until_ready(server, port):
    while server.poll() is None:
        with suppress(OSError):
            connection = HTTPConnection("127.0.0.1", port)
            connection.request("GET", "/health")
            return connection.getresponse()
        time.sleep(0.1)
    raise SystemExit("llm2jev did not start")


def race(sides, rounds):
    """The sides take turns, so that other load falls on all alike. Start-up and loading are included."""
    timings = {name: [] for name in sides}
    for _ in range(rounds):
        for name, side in sides.items():
            timings[name].append(side())
            print(f"  {name}: {timings[name][-1]}, load {os.getloadavg()[0]:.1f}", flush=True)
    ours, *others = ((name, sorted(each)[(rounds - 1) // 2]) for name, each in timings.items())
    for name, theirs in others:
        print(f"  => {theirs.wall / ours[1].wall:.2f}x {name} in wall time, {theirs.cpu / ours[1].cpu:.2f}x in CPU")


def causal(folder, items, rounds):
    """Beside llm2jev, and beside one plain float32 call an item, which shows the gain that precision has no part in."""
    download_weights(find_checkpoint(CAUSAL))
    requests = [Request(item.state, item.questions) for item in items]
    texts = [prompt.build(request, prompt.tokens_for(request)).text() for request in requests]
    chats = [[{"role": "system", "content": prompt.SYSTEM}, {"role": "user", "content": text}] for text in texts]
    write_lines(folder / "chats.json", [chats])
    sides = {
        "jevoss": lambda: evaluate(folder, items, "--target", f"transformers:{CAUSAL}")[0],
        "plain calls": lambda: timed(folder, [sys.executable, "-c", PLAIN, CAUSAL]),
        "llm2jev": lambda: llm2jev(folder, items, CAUSAL),
    }
    race(sides, rounds)


def nli(folder, items, rounds):
    """Beside the zero-shot pipeline, with the same hypotheses."""
    download_weights(find_checkpoint(NLI))
    answers, labels = [], list(option_texts(items[0].questions["section"]).values())
    write_lines(folder / "pipeline.json", [[[item.state for item in items], labels]])

    def ours():
        timing, answers[:] = evaluate(folder, items, "--target", f"transformers:{NLI}")
        return timing

    def pipeline(size):
        return lambda: timed(folder, [sys.executable, "-c", PIPELINE, NLI, size])

    race({"jevoss": ours, "the pipeline with batch_size=8": pipeline(8), "the pipeline": pipeline(1)}, rounds)
    print(f"  largest difference: {largest_difference(answers, json.loads((folder / 'scores.json').read_bytes())):.1e}")


def agreement(folder, items, _):
    """The largest difference from a plain, unbatched call."""
    from tests.support.checkpoints import plain_chances, plain_model

    for name, task in GENERATIVE.items():
        model, tokenizer = plain_model(name, task)
        plain = [plain_chances(model, tokenizer, Request(item.state, item.questions)) for item in items]
        _, ours = evaluate(folder, items, "--target", f"transformers:{name}")
        print(
            f"  {name}: {largest_difference(ours, [[p / sum(each) for p in each] for each in plain]):.1e}", flush=True
        )


def largest_difference(ours, theirs):
    return max(abs(p - q) for a, b in zip(ours, theirs, strict=True) for p, q in zip(a, b, strict=True))


# Each with its usual number of items.
CASES = {"causal": (causal, 500), "nli": (nli, 100), "agreement": (agreement, 20)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"Of: {', '.join(CASES)}. Default: all")
    parser.add_argument("--items", type=int, help="Default: as many as suit the case")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--data-dir", help="As for jevoss eval")
    options = parser.parse_args()
    # jevoss does this for itself. A side whose threads spin while they wait would lose by that alone on shared cores.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    print(f"{os.cpu_count()} cores, torch {version('torch')}, transformers {version('transformers')}")
    for name in options.cases or CASES:
        case, count = CASES[name]
        items = load_suite(Source("agnews", data_dir=options.data_dir), limit=options.items or count).items
        print(f"{name}, {len(items)} items: {case.__doc__}", flush=True)
        with scratch() as folder:
            case(folder, items, options.rounds)


if __name__ == "__main__":
    main()
