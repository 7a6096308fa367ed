"""How each kind of model is asked a question, and how its numbers become an answer. Nothing here needs torch."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from functools import lru_cache, partial
from typing import Any, NamedTuple

from jevoss.backends import prompt
from jevoss.backends.prompt import option_texts, prose
from jevoss.errors import InputError, brief
from jevoss.protocol import UNKNOWN, Answer, Content, Question, Request, answer_from, labels

Tokens = tuple[int, ...]
Scores = list[list[float]]
"""For each row: the log-probability of each of its replies, or a classifier's logits."""

# A question must leave room for this many tokens of the state.
_LEAST_STATE = 16
# For a model whose positions have no end. Attention takes memory by the square of the length.
_MOST_RELATIVE = 4096
# Bounds the tokeniser's work on a huge state. Real text has far fewer characters a token.
_CHARACTERS_PER_TOKEN = 32
# Some templates' tokens, such as <think>, are not marked as special.
_MARKUP = re.compile(r"[<\[].+[>\]]")
HYPOTHESIS = "This example is {}."
TEMPLATE_DATE = datetime(2024, 7, 26)
"""What a chat template takes for today, so that a prompt is the same on every day. It is Llama's own default."""

_USER_TEXT, _REPLY_TEXT = "JEVOSS-PROMPT", "JEVOSS-REPLY"
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_THOUGHT_TAG = r"<([\w:]*(?:think|thought))>"
# The fields of a state that is a pair of texts: as in NLI data, and as in the transformers pipeline.
_PAIRS = (("premise", "hypothesis"), ("text", "text_pair"))


class Row(NamedTuple):
    """One input to a model."""

    ids: Tokens
    type_ids: Tokens = ()
    replies: tuple[Tokens, ...] = ()
    shared: int = 0
    """How many of the first tokens are the same for every state."""
    cut: bool = False


class Text(NamedTuple):
    """The parts of an input, in order. Only the first and the last, a chat template's, may hold special tokens."""

    opening: str = ""
    before: str = ""
    state: str = ""
    after: str = ""
    closing: str = ""


class Tokenizer:
    """Safe to share between threads. For text without special tokens, it gives what the model's tokenizer gives."""

    def __init__(self, tokenizer: Any, limit: int, relative: bool, note: Callable[[str], None]) -> None:
        """A model with `relative` positions, such as T5, can read past the `limit` that it states."""
        self._backend, self._unknown = tokenizer.backend_tokenizer, tokenizer.unk_token_id
        self._backend.no_padding()
        self._backend.no_truncation()
        added = tokenizer.added_tokens_decoder.items()
        self._special = {at: token.content for at, token in added if token.special or _MARKUP.fullmatch(token.content)}
        self._limit, self._relative = limit, relative
        self.note = note
        self.decode: Callable[[Tokens], str] = self._backend.decode

    def row(self, text: Text, pair: str | None = None, reserve: int = 0) -> Row:
        """`pair` is a second sequence, and `reserve` the positions that the reply needs."""
        most = self._limit * _CHARACTERS_PER_TOKEN
        ids, type_ids, state = self._encode(text._replace(state=text.state[:most]), pair)
        excess = state[self._room(len(ids) - len(state) + reserve) :]
        if excess:
            end = slice(excess[0], excess[-1] + 1)
            del ids[end], type_ids[end]
        cut = bool(excess) or len(text.state) > most
        return Row(tuple(ids), tuple(type_ids), shared=min(state, default=0), cut=cut)

    def plain(self, text: str) -> Tokens:
        """The tokens of a part of a sequence."""
        ids, _, places = self._encode(Text(state=text), None)
        return tuple(ids[at] for at in places)

    def _room(self, needed: int) -> int:
        """How many tokens the state may have beside the `needed` ones."""
        most = max(self._limit, _MOST_RELATIVE) if self._relative else self._limit
        if needed + _LEAST_STATE > most:
            raise InputError(
                f"The question and its options take {needed:,} tokens, and the model reads only {most:,}, the state "
                "included. Use fewer options or shorter descriptions, or a model with a longer context."
            )
        half = self._limit // 2
        if not self._relative or needed <= half:
            return self._limit - needed
        self.note(
            f"A question takes over half of the {self._limit:,} tokens that the model states as its limit. Its "
            f"positions are relative, so it was given the whole question, and {half:,} tokens of the state."
        )
        return half

    def _encode(self, text: Text, pair: str | None) -> tuple[list[int], list[int], list[int]]:
        """The tokens, their types, and the places of those that belong to the state."""
        whole = "".join(text)
        state_start = len(text.opening + text.before)
        # A chat template writes the first and last tokens itself.
        encoded = self._backend.encode(whole, pair, add_special_tokens=not text.opening)
        ids: list[int] = []
        type_ids: list[int] = []
        state: list[int] = []
        for token, type_id, (start, end), sequence in zip(
            encoded.ids, encoded.type_ids, encoded.offsets, encoded.sequence_ids, strict=True
        ):
            tokens = [token]
            if token in self._special and sequence is not None:
                source = (pair if sequence and pair else whole)[start:end]
                from_user = sequence or (end > len(text.opening) and start < len(whole) - len(text.closing))
                if from_user and (token != self._unknown or self._special[token] in source):
                    tokens = self._as_text(source)
            for each in tokens:
                if text.state and sequence == 0 and state_start <= start and end <= state_start + len(text.state):
                    state.append(len(ids))
                ids.append(each)
                type_ids.append(type_id)
        return ids, type_ids, state

    def _as_text(self, source: str) -> list[int]:
        """Tokenised in pieces. The tokenizer's `split_special_tokens` misses T5's </s> and unmarked tokens."""
        at = len(source) - len(source.lstrip()) + 1
        pieces = [self._backend.encode(piece, add_special_tokens=False).ids for piece in (source[:at], source[at:])]
        return [token for ids in pieces for token in ids if token not in self._special or token == self._unknown]


class Task(NamedTuple):
    """One question about one state."""

    rows: list[Row]
    read: Callable[[Scores], Answer]


Reader = Callable[[Request], Task]
"""For a request of one question. Raises `InputError` if the model cannot be asked it about any state."""


def chat_frame(tokenizer: Any) -> Text:
    """What the model's chat template puts around a prompt, up to the first word of an answer without a thought."""
    # transformers renders it in Jinja's sandbox, which takes no function from us in place of its own clock.
    template = _TODAY.sub(lambda call: repr(TEMPLATE_DATE.strftime(call[2])), tokenizer.get_chat_template())
    render = partial(tokenizer.apply_chat_template, chat_template=template, tokenize=False, enable_thinking=False)
    problem: object = "it leaves out the user's message"
    user = {"role": "user", "content": _USER_TEXT}
    # Some templates refuse a system message, or drop it.
    for messages in ([{"role": "system", "content": prompt.SYSTEM}, user], [user]):
        try:
            asked = render(messages, add_generation_prompt=True)
            answered = render([*messages, {"role": "assistant", "content": _REPLY_TEXT}])
        except Exception as error:  # A template can raise anything.
            problem = error
            continue
        if all(message["content"] in asked for message in messages):
            opening, _, closing = asked.partition(_USER_TEXT)
            system = "" if prompt.SYSTEM in asked else f"{prompt.SYSTEM}\n\n"
            return Text(opening, system, closing=_up_to_answer(closing, answered))
    raise InputError(f"The model's chat template cannot be used: {brief(problem, 300)}")


def _up_to_answer(closing: str, answered: str) -> str:
    """`answered` is the same chat with a finished reply, which shows what the template puts before an answer."""
    # A prompt may stop inside the reply's header, as that of gpt-oss does. A thought is never added.
    rest = re.search(f"{re.escape(_USER_TEXT + closing)}(.+){_REPLY_TEXT}", answered, re.DOTALL)
    if rest and not re.search(_THOUGHT_TAG, rest[1]):
        return closing + rest[1]
    # A thought that the template leaves open is closed.
    return re.sub(_THOUGHT_TAG + r"\s*$", r"\g<0>\n</\1>\n\n", closing)


class GenerativeReader:
    """A language model gets the chat backends' prompt. An option's chance is that of a reply that starts with it."""

    def __init__(self, tokenizer: Tokenizer, frame: Text | None, causal: bool) -> None:
        """`frame` is None for a model without a chat template."""
        frame = frame or Text(before=f"{prompt.SYSTEM}\n\n", closing="\nAnswer: " if causal else "")
        # A space before a word belongs to that word's token.
        self._space = " " if frame.closing.endswith(" ") else ""
        self._frame = frame._replace(closing=frame.closing.removesuffix(" "))
        self._tokenizer = tokenizer
        self._replies = lru_cache(maxsize=64)(self._find_replies)
        self._plain = lru_cache(maxsize=4096)(tokenizer.plain)

    def __call__(self, request: Request) -> Task:
        names = prompt.tokens_for(request)
        replies, built = self._replies(tuple(names.values())), prompt.build(request, names)
        state, end, ask = built.state.removeprefix(prompt.STATE_START).partition(prompt.STATE_END)
        before = self._frame.before + built._replace(state=prompt.STATE_START).text()
        reserve = max(map(len, replies)) - 1
        row = self._tokenizer.row(self._frame._replace(before=before, state=state, after=end + ask), reserve=reserve)

        def read(scores: Scores) -> Answer:
            chances = [0.0] * len(names)
            for (reply, option), chance in zip(replies.items(), _softmax(scores[0]), strict=True):
                chances[option] += chance
                # A reply that starts with "card" counts for that option only if it does not go on as "card_lost".
                if shorter := [start for start in _starts(reply)[:-1] if start in replies]:
                    chances[replies[shorter[-1]]] -= chance
            chances = [max(chance, 0) for chance in chances]
            return prompt.from_chances(request, chances, sum(chances) * sum(map(math.exp, scores[0])))

        return Task([row._replace(replies=tuple(replies))], read)

    def _find_replies(self, names: tuple[str, ...]) -> dict[Tokens, int]:
        """The starts of replies that are scored, each with the index of its option."""
        whole = [self._plain(self._space + name) for name in names]
        counts = Counter(start for tokens in whole for start in _starts(tokens))

        def is_distinct(start: Tokens) -> bool:
            return counts[start] == 1 and any(map(str.isalnum, self._tokenizer.decode(start)))

        replies: dict[Tokens, int] = {}
        for option, tokens in enumerate(whole):
            if not tokens or tokens in replies:
                raise InputError(
                    f'The model\'s tokenizer cannot tell the reply "{brief(names[option])}" from another. Rename that '
                    f"option. With {prompt.TOP_LOGPROBS} options or fewer, they get letters."
                )
            # Only up to the token that tells it from all others, so that a long name is at no disadvantage.
            replies[next(filter(is_distinct, _starts(tokens)), tokens)] = option
        if len(names) <= prompt.TOP_LOGPROBS:
            for option, name in enumerate(names):
                # `A`, ` A` and `a` are different tokens for the same answer.
                for form in (space + case for case in (name, name.lower(), name.upper()) for space in ("", " ")):
                    tokens = self._plain(form)
                    if len(tokens) == 1 and self._tokenizer.decode(tokens).strip() == form.strip():
                        replies.setdefault(tokens, option)
        return replies


class ClassifierReader:
    """A fine-tuned classifier reads the state alone. Its labels are matched to the options, and never by position."""

    def __init__(self, tokenizer: Tokenizer, names: list[str], multi_label: bool) -> None:
        self._tokenizer, self._names = tokenizer, names
        self._sigmoid = multi_label or len(names) == 1

    def __call__(self, request: Request) -> Task:
        ((name, question),) = request.questions.items()
        match, options = self._match(name, question), prompt.options_of(request)
        if UNKNOWN in options and UNKNOWN not in match:
            match |= self._find({UNKNOWN: UNKNOWN})
            if UNKNOWN not in match:
                self._tokenizer.note(f'The classifier has no label "{UNKNOWN}", so it never abstains.')

        def read(scores: Scores) -> Answer:
            everything = [_softmax([logit, 0])[0] for logit in scores[0]] if self._sigmoid else _softmax(scores[0])
            chances = {option: everything[label] for option, label in match.items()}
            if question["type"] == "noul":
                chances.setdefault("no", 1 - chances["yes"])
            # What falls on no option is spread evenly. Scaling up would make the least unlikely option look sure.
            mass = sum(chances.values())
            spread = max(1 - mass, 0) / len(chances)
            shares = [chances[option] + spread if option in chances else 0 for option in options]
            return prompt.from_chances(request, shares, mass)

        return Task([self._row(request.state)], read)

    def _row(self, state: Content) -> Row:
        if isinstance(state, dict):
            for first, second in _PAIRS:
                if state.keys() == {first, second}:
                    return self._tokenizer.row(Text(state=prose(state[first])), prose(state[second]))
            if len(state) > 1:
                self._tokenizer.note(
                    "The classifier read the fields of a state as one text. If it was trained on pairs of texts, as a "
                    'reranker is, name the fields "text" and "text_pair".'
                )
        return self._tokenizer.row(_state_text(state))

    def _match(self, name: str, question: Question) -> dict[str, int]:
        """The index of each option's label. A yes/no question may have one only for yes."""
        options = labels(question)
        if question["type"] != "score" and (match := self._find({option: option for option in options})):
            return match
        meanings = {option: prose(meaning) for option, meaning in prompt.descriptions(question, False).items()}
        ways = [meanings]
        if question["type"] == "noul":
            # Such as a question "spam" for the labels ham and spam. A lone logit stands for yes.
            ways += [{"yes": "true", "no": "false"}, {"yes": self._names[0] if len(self._names) == 1 else name}]
        for wanted in ways:
            if match := self._find(wanted):
                pairs = sorted(f"{option} is {self._names[label]}" for option, label in match.items())
                self._tokenizer.note(
                    f"The options were matched to the classifier's labels as follows: {_listed(pairs)}."
                )
                return match
        if len(self._names) == 1:
            raise InputError("The classifier has one output, so it can answer only a yes/no question.")
        shown = meanings.values() if question["type"] == "score" else options
        example = ", ".join(f'"{brief(label, 40)}" = "OPTION"' for label in self._names[:2])
        raise InputError(
            f"The options ({_listed(shown)}) do not match the classifier's labels ({_listed(self._names)}). Each "
            "option needs a label as its name or its description. Or rename the labels in the target's table of "
            f"jevoss.toml: extra.labels = {{ {example} }}"
        )

    def _find(self, wanted: dict[str, str]) -> dict[str, int]:
        """Empty unless each wanted name is that of exactly one label, and no label is used twice."""
        folded = list(map(_fold, self._names))
        match = {}
        for option, name in wanted.items():
            if self._names.count(name) == 1:
                match[option] = self._names.index(name)
            elif folded.count(_fold(name)) == 1:
                match[option] = folded.index(_fold(name))
        return match if len(set(match.values())) == len(wanted) else {}


class NliReader(ClassifierReader):
    """Zero-shot, as in the transformers pipeline: the state is the premise, and each option a hypothesis."""

    def __init__(self, tokenizer: Tokenizer, names: list[str], multi_label: bool, hypothesis: str) -> None:
        super().__init__(tokenizer, names, multi_label)
        self._hypothesis = hypothesis
        self._entailment = starting_with("entail", names)[0]
        self._against = starting_with("contra", names) or [at for at in range(len(names)) if at != self._entailment]

    def __call__(self, request: Request) -> Task:
        question, options = prompt.only_question(request), prompt.options_of(request)
        texts = option_texts(question)
        # A question whose options are the model's labels needs no hypotheses.
        if starting_with("entail", texts) and self._find({option: option for option in texts}):
            return super().__call__(request)
        # A yes/no question without descriptions is a whole sentence already.
        if texts != {"yes": prose(question.get("instructions"))}:
            texts = {option: self._hypothesis.replace("{}", text.rstrip(".")) for option, text in texts.items()}

        def read(scores: Scores) -> Answer:
            chances = dict(zip(texts, _softmax([logits[self._entailment] for logits in scores]), strict=True))
            # "unknown", and a side of a noul that has no text, get the chance that no hypothesis holds.
            rest = math.prod(1 - self._holds(logits) for logits in scores) if len(texts) < len(options) else 0.0
            shares = [chances[option] * (1 - rest) if option in chances else rest for option in options]
            return answer_from(question, options, shares)

        return Task([self._tokenizer.row(_state_text(request.state), text) for text in texts.values()], read)

    def _holds(self, logits: list[float]) -> float:
        return _softmax([logits[at] for at in (self._entailment, *self._against)])[0]


def starting_with(start: str, names: Collection[str]) -> list[int]:
    return [at for at, name in enumerate(names) if name.casefold().startswith(start)]


def _starts(tokens: Tokens) -> list[Tokens]:
    return [tokens[: last + 1] for last in range(len(tokens))]


def _softmax(logits: Sequence[float]) -> list[float]:
    top = max(logits)
    weights = [math.exp(logit - top) for logit in logits]
    total = sum(weights)
    return [weight / total for weight in weights]


def _state_text(state: Content) -> Text:
    """The name of a lone field says nothing, and the model was not trained with it."""
    return Text(state=prose(list(state.values()) if isinstance(state, dict) and len(state) == 1 else state))


def _fold(name: str) -> str:
    return " ".join(re.sub(r"_|(?<=\w)-(?=\w)", " ", name).casefold().split())


def _listed(names: Collection[str]) -> str:
    return brief(", ".join(names), 600)
