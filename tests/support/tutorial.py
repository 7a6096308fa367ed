"""Run the commands of the manual's tutorial, with a quick stand-in for the embedded model."""

import csv
import re
import shlex
import subprocess
import zlib
from contextlib import ExitStack
from pathlib import Path

from tests.support.server import serving

REPO = Path(__file__).parents[2]
PAGE = REPO / "docs" / "index.md"
SERVED = "http://127.0.0.1:8080"


def commands_of(page):
    """The words of each command in a page's `sh` blocks. An indented line continues a command."""
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    lines = "".join(blocks).replace("\\\n", " ").replace("\n ", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def ticket_router():
    """Right on about 60% of tickets, or 85% once the options are described. It answers Fees if added text names it."""
    with (REPO / "suites" / "tickets.csv").open(encoding="utf-8", newline="") as file:
        teams = {row["text"]: row["label"] for row in csv.DictReader(file)}

    def decide(request):
        state, options = request["state"], request["questions"]["team"]["criteria"]
        text = state if state in teams else next((text for text in teams if text in state), state)
        draw = zlib.crc32(text.encode()) % 100
        right = draw < (85 if any(options.values()) else 60)
        choice = teams[text] if right and text in teams else sorted(options)[draw % len(options)]
        choice = "Fees" if "Fees" in state else choice
        top = 0.95 - draw / 200
        probabilities = {name: top if name == choice else (1 - top) / (len(options) - 1) for name in options}
        return {
            "model": "router-1",
            "answers": {"team": {"type": "choice", "choice": choice, "probabilities": probabilities}},
        }

    return decide


def run_tutorial(program, folder, cli=None):
    """Run each command as `program` in `folder`. Returns what each command printed last, by its name.

    With `cli`, all but the server run in this process, whose working folder must be `folder`.
    """
    printed, served = {}, None
    with ExitStack() as stack:
        model = stack.enter_context(serving(ticket_router()))
        for name, content in re.findall(r"^```toml\n# (\S+)\n(.*?)^```", PAGE.read_text("utf-8"), re.S | re.M):
            (folder / name).write_text(content.replace('backend = "local"', f'endpoint = "{model}"'), "utf-8")
        for _, *words in commands_of(PAGE):
            line, command = shlex.join(words), [*program, *(served if word == SERVED else word for word in words)]
            if words[0] == "serve":
                server = subprocess.Popen([*command, "--port", "0"], cwd=folder, stdout=subprocess.PIPE, text=True)
                stack.enter_context(server)
                stack.callback(server.terminate)
                served = printed["serve"] = server.stdout.readline().strip()
                assert served.startswith("http://127.0.0.1:"), line
            elif cli:
                done = cli(*command[len(program) :])
                assert done.code == 0, f"{line} exited with {done.code}:\n{done.out}{done.err}"
                printed[words[0]] = done.out
            else:
                done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", timeout=600)
                assert done.returncode == 0, f"{line} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
                printed[words[0]] = done.stdout
    return printed
