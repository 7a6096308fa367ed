"""Check near copies, and promises by group, against a known truth. It is seeded, and needs no server.

python -m benchmarks.simulate_groups [--runs N] [--seed N]
"""

import argparse
import csv
import random
import re
import textwrap
import time
from pathlib import Path
from zlib import crc32

import numpy as np

import jevoss
from benchmarks.simulate_calibrate import AIM, smooth
from benchmarks.tools import scratch
from jevoss.analysis.groups import Groups
from jevoss.data.items import Item
from jevoss.stats.certification import certify
from jevoss.stats.intervals import mean

with (Path(__file__).parent.parent / "suites/tickets.csv").open(encoding="utf-8") as file:
    TICKETS = [row["text"] for row in csv.DictReader(file)]
GREETINGS = ["Hi,", "Hello team,", "Dear support,", "Good morning,", "Hey there!"]
QUESTION = {"q": {"type": "choice", "instructions": "Which?", "criteria": {"a": None, "b": None}}}
POLICY = " ".join(TICKETS[-12:])


def name(rng):
    return "".join(rng.choice("bdfklmnrst") + rng.choice("aeiou") for _ in range(3)).title()


def greeted(rng, text):
    return f"{rng.choice(GREETINGS)} {text} Ref {rng.randrange(10**5)}"


def mistyped(rng, text):
    at = rng.randrange(len(text))
    return text[:at] + text[at + 1 :]


def in_script(first, letters, per_word, space, stop):
    """Made-up text in another script: each word always becomes the same letters."""

    def word(found):
        seeded = random.Random(found[0].lower())
        return "".join(chr(first + seeded.randrange(letters)) for _ in range(per_word))

    return lambda rng, text: re.sub("[.,!?]", stop, re.sub("[A-Za-z']+", word, greeted(rng, text)).replace(" ", space))


def forwarded(rng, text):
    quoted = textwrap.indent(textwrap.fill(text, rng.choice([50, 60, 72])), "> ")
    return f"Fwd: On {rng.randrange(1, 29)} May, {name(rng)} <{name(rng)}@example.com> wrote:\n{quoted}"


COPIES = {
    "Greeting and reference": greeted,
    "Names above and below": lambda rng, text: f"Hello {name(rng)}, {text} Thanks, {name(rng)} {name(rng)}",
    "Names, and no punctuation": lambda rng, text: re.sub("[.,!?]", "", f"hi {name(rng)} {text} thanks {name(rng)}"),
    "A typing mistake in each": mistyped,
    "Forwarded, quoted and wrapped": forwarded,
    "HTML": lambda rng, text: rng.choice(["<p>{}</p>", "<div><b>{}</b></div>", "{}<br>"]).format(text) + name(rng),
    "Other amounts, cut short": lambda rng, text: re.sub(r"\d+", str(rng.randrange(999)), text)[: -rng.randint(1, 12)],
    "An object with other fields": lambda rng, text: {"id": rng.getrandbits(30), "from": name(rng), "turns": [text]},
    "Under a long shared policy": lambda rng, text: f"{POLICY}\n{greeted(rng, text)}",
    "Chinese letters": in_script(0x4E00, 3000, 2, "", "\u3002"),
    "Thai letters": in_script(0xE01, 46, 4, "", " "),
    "Devanagari letters": in_script(0x915, 56, 4, " ", "\u0964"),
}

TEMPLATES = {
    "A number": lambda pick, n: f"Order #{n} came to the counter.",
    "One of 30 cities": lambda pick, n: f"Send {n} euros to {pick('city', 30)}",
    "Three values": lambda pick, n: f"{pick('who', 25)} wants {pick('what', 25)} in {pick('city', 25)} ({n})",
    "Values of several words": lambda pick, n: (
        f"Order {n} of {pick('who', 40, 2)} for a {pick('what', 30, 3)} was shipped to {pick('city', 30, 2)} today."
    ),
    "Two long values": lambda pick, n: f"Customer {pick('who', 40, 4)} ordered a {pick('what', 30, 4)} on day {n}",
    "A record": lambda pick, n: {"sum": n, "shop": pick("shop", 50, 4), "country": pick("land", 30), "new": n % 2 > 0},
    "A form": lambda pick, n: f"Shop: {pick('shop', 50, 4)}\nSum: {n}\nCountry: {pick('land', 30)}",
    "A tenth of the rows": lambda pick, n: (
        pick("text", 10**9, 9) if n % 10 else f"Your parcel {n} was left with {pick('who', 25, 2)} in {pick('city', 9)}"
    ),
    "A route": lambda pick, n: {"from": f"{pick('city', 10**6)} Road", "to": pick("city", 30), "by": pick("by", 3)},
}


def count_groups(states):
    return len(set(groups_of(states).of_item))


def groups_lost(states):
    return len({*map(str, states)}) - count_groups(states)


def groups_of(states):
    questions = {}
    return Groups([Item(str(at), state, questions) for at, state in enumerate(states)])


def copied(copy, seed, tickets=60):
    """Each ticket five times, in a random order, and the ticket behind each row."""
    rng = random.Random(seed)
    family = rng.sample(rng.sample(range(len(TICKETS) - 12), tickets) * 5, 5 * tickets)
    return [copy(rng, TICKETS[at]) for at in family], np.array(family)


def filled(template, rows, seed):
    rng = random.Random(seed)

    def pick(slot, values, words=1):
        seeded = random.Random(f"{seed} {slot} {rng.randrange(values)}")
        return " ".join(name(seeded) for _ in range(words))

    return [template(pick, n) for n in range(rows)]


def copy_trial(copy, seed):
    """The groups, the rows with a copy across a split, and whether the interval of an accuracy of 80% holds it."""
    states, family = copied(copy, seed)
    groups, right = groups_of(states), (np.random.default_rng(seed).random(len(TICKETS)) < 0.8)[family]
    held_out = groups.split(np.arange(len(states)), 5, seed) == 0
    accuracy = mean(right, groups.of_item)
    leaked = np.isin(family[held_out], family[~held_out]).mean()
    return len(set(groups.of_item)), leaked, accuracy.low <= 0.8 <= accuracy.high


def guess(request):
    """It guesses, unless an option's description quotes the ticket."""
    text, options = request["state"], request["questions"]["q"]["criteria"]
    core = next((ticket for ticket in TICKETS if ticket in text), text)
    quoting = [option for option, about in options.items() if core[:40] in str(about)]
    choice = quoting[0] if quoting else "ab"[crc32(text.encode()) % 2]
    shares = {option: 0.9 if option == choice else 0.1 for option in options}
    return {"answers": {"q": {"type": "choice", "choice": choice, "probabilities": shares}}}


def tune_trial(seed, **options):
    """The accuracy that `tune` claims where labels are drawn by lot for each ticket, so that 50% is the truth."""
    states, family = copied(greeted, seed)
    label = np.random.default_rng(seed).choice(["a", "b"], len(TICKETS))[family].tolist()
    items = [{"state": x, "questions": QUESTION, "targets": {"q": y}} for x, y in zip(states, label, strict=True)]
    with scratch() as folder:
        report = jevoss.tune(items, guess, probes=["none"], run=folder, limit=len(items), **options)
    claim = report["held_out"]["after" if report["shipped"] else "before"]["accuracy"]
    return claim["value"], claim["low"] > 0.5


def drift_trial(seed):
    """Whether two logs of the same traffic are called drifted, where each has 60 tickets that came five times."""
    states, family = copied(greeted, seed, 120)
    rng, logs = np.random.default_rng(seed), ([], [])
    side, answer = rng.integers(2, size=len(TICKETS)), rng.choice(["a", "b"], len(TICKETS)).tolist()
    for state, ticket in zip(states, family, strict=True):
        reply = {"answers": {"q": {"type": "choice", "choice": answer[ticket]}}}
        logs[side[ticket]].append({"request": {"state": state, "questions": QUESTION}, "response": reply})
    with scratch() as folder:
        for at, log in enumerate(logs):
            jevoss.import_log(log, run=folder / str(at))
        return jevoss.drift(folder / "0", folder / "1")["verdict"] == "drifted"


def seconds_to_group(rows):
    """CPU time, for texts as long as the tickets."""
    rng, words = random.Random(0), " ".join(TICKETS).split()
    groups = groups_of([" ".join(rng.choices(words, k=13)) for _ in range(rows)])
    began = time.process_time()
    assert len(groups.texts) == rows
    return time.process_time() - began


def customer_trial(customers, small_error, large_error, together, seed, rows=1000):
    """Whether there is a promise, whether it is by group, and whether it is false, with customers sized by Zipf's law.

    The ten largest have `large_error`. With `together`, a customer's answers are all right or all wrong.
    """
    rng, shares = np.random.default_rng(seed), 1 / np.arange(1, customers + 1) ** 1.1
    customer = rng.choice(customers, rows, p=shares / shares.sum())
    error = np.where(np.arange(customers) < 10, large_error, small_error)
    draws = rng.random(customers)[customer] if together else rng.random(rows)
    threshold, cap = certify(smooth(rng.random(rows)), draws >= error[customer], customer, AIM)
    truth = np.average(error, weights=np.minimum(np.bincount(customer, minlength=customers), cap or rows))
    return threshold is not None, cap is not None, threshold is not None and truth > 1 - AIM


CUSTOMERS = {
    "99% right, 300 customers": (300, 0.01, 0.01, False),
    "99% right, 1,000 customers": (1000, 0.01, 0.01, False),
    "99% right, 150 customers": (150, 0.01, 0.01, False),
    "94.9% right": (300, 0.051, 0.051, False),
    "94.9% right, a customer's answers as one": (300, 0.051, 0.051, True),
    "94.9% right, 1,000 customers, as one": (1000, 0.051, 0.051, True),
    "99% right, but 85% for the ten largest": (300, 0.01, 0.15, False),
    "93% right, but 100% for the ten largest": (300, 0.07, 0, False),
}


def main(runs, first):
    seeds = range(first, first + runs)
    print("| 60 tickets, five times each | Groups | Held-out rows with a copy in training | Interval covers |")
    for kind, copy in COPIES.items():
        print("| {} | {:.1f} | {:.1%} | {:.1%} |".format(kind, *np.mean([copy_trial(copy, s) for s in seeds], axis=0)))
    print("\n| Template | Most groups lost of 50 rows | of 300 | of 3,000 |")
    for kind, template in TEMPLATES.items():
        lost = (max(groups_lost(filled(template, n, s)) for s in seeds[:10]) for n in (50, 300, 3000))
        print(f"| {kind} |", *(f"{groups} |" for groups in lost))
    print("\n| 1,000 labels | Promise | By group | False |")
    for kind, world in CUSTOMERS.items():
        shares = np.mean([customer_trial(*world, [s, again]) for s in seeds for again in range(5)], axis=0)
        print(f"| {kind} |", *(f"{share:.1%} |" for share in shares))
    for options, its_seeds in (({}, seeds[::2]), ({"examples": 16}, seeds[::10])):
        claimed, false = np.mean([tune_trial(s, **options) for s in its_seeds], axis=0)
        print(f"\ntune with {options} claims {claimed:.1%}, and over 50% in {false:.1%} of {len(its_seeds)} runs")
    print(f"\ndrift raises a false alarm in {np.mean([*map(drift_trial, seeds)]):.1%}\n")
    for rows in (10**4, 10**5, 10**6):
        print(f"Grouping {rows:,} texts takes {seconds_to_group(rows):.2f} CPU seconds")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1000)
    options = parser.parse_args()
    main(options.runs, options.seed)
