"""Finds the commands and flags that a message suggests, and runs them."""

import re
import shlex

FLAG = r"--[a-z][a-z-]*"


def suggestions(message, words):
    """Each command line that the message suggests to a user who typed `jevoss WORDS`, without the word `jevoss`.

    A suggestion ends its line, after a colon or an indent, so that it can be pasted. Any other flag in the message
    must be one that the user typed, or it would be advice that this function misses.
    """
    commands = []
    for line in message.removeprefix("Error: ").splitlines():
        if match := re.search(rf"(?:^ +|: )((?:{FLAG}|jevoss) .*)$", line):
            line, advice = line[: match.start()], shlex.split(match[1])
            commands.append(advice[1:] if advice[0] == "jevoss" else [*words, *advice])
        if match := re.search(rf"[Ll]eave out ({FLAG})( and {FLAG})?", line):
            dropped = {i + step for i, word in enumerate(words) if word in match[0].split() for step in (0, 1)}
            commands.append([word for i, word in enumerate(words) if i not in dropped])
        assert set(re.findall(FLAG, line)) <= set(words), f"advice that cannot be pasted: {line}"
    return commands


def follow(cli, message, words, **placeholders):
    """Run every suggestion, with placeholders such as FILE filled in, and return what each printed."""
    results = []
    for command in suggestions(message, words):
        results.append(cli(*(placeholders.get(word, word) for word in command)))
        assert results[-1].code == 0, (command, results[-1].err)
    return results
