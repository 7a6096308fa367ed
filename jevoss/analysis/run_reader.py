"""Read a run log into a table, in one pass, without any probe's or backend's code."""

import math
from dataclasses import replace

import numpy as np

from jevoss.analysis.table import NONE, AnswersBuilder, Decisions, Table, Traffic, Trials, VariantInfo
from jevoss.errors import InputError
from jevoss.protocol import NOUL_LABELS, Answer, NoAnswer, Reply, Request, labels, read_reply
from jevoss.runs.log import Run
from jevoss.runs.records import Record
from jevoss.variants import Aim, Variant

# A variant that adds more characters than this says nothing about the latency of ordinary requests.
_ORDINARY_CHARS = 500
_FAILED = NoAnswer("")


def read_table(run: Run) -> Table:
    try:
        reader = _Reader(run)
        for log_offset, record in run.records():
            reader.read(log_offset, record)
        return reader.finish()
    except InputError:
        raise
    except (LookupError, ValueError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise InputError(f"The run in {run.path} is damaged: its calls do not fit its items ({error!r})") from error


class _Reader:
    def __init__(self, run: Run) -> None:
        self.items = run.items
        self.decisions = Decisions(self.items)
        self.baseline = AnswersBuilder()
        self.trials = {probe.name: AnswersBuilder() for probe in run.header.probes}
        self.variants: dict[str, dict[VariantInfo, int]] = {name: {} for name in self.trials}
        self.traffic = Traffic(np.full(len(self.items), np.nan), np.full(len(self.items), np.nan))
        # A failure counts only if no retry follows it.
        self.failed: dict[tuple[int, str], tuple[int, Record]] = {}

    def read(self, log_offset: int, record: Record) -> None:
        if record.attempts or record.discarded:
            self._bill(record)
        if record.discarded or record.part or (record.key and record.key.partition("/")[0] not in self.trials):
            return
        if record.failure is not None:
            self.failed[record.item, record.key] = log_offset, record
            return
        if self.failed:
            self.failed.pop((record.item, record.key), None)
        request, variant, traffic = self.items[record.item].request(), record.variant, self.traffic
        if variant is not None:
            request = variant.apply(request)
        reply = read_reply(record.reply, request)
        if reply.flags:
            traffic.flags.update(reply.flags)
        if reply.model is not None:
            traffic.first_models.add(reply.model)
            for model in reply.models:
                traffic.models[model] += 1
        if variant is None or sum(len(e.value) for e in variant.edits if isinstance(e.value, str)) <= _ORDINARY_CHARS:
            traffic.seconds.append(record.seconds)
            traffic.loads.append(record.load)
        self._add(log_offset, record, reply, request)

    def _bill(self, record: Record) -> None:
        traffic, usage = self.traffic, record.usage
        traffic.calls += not record.discarded
        traffic.attempts += record.attempts
        if record.reply or record.discarded:
            traffic.cost += math.nan if usage.cost is None else usage.cost
            if usage.input_tokens is not None:
                traffic.tokens["input"] += usage.input_tokens
            if usage.output_tokens is not None:
                traffic.tokens["output"] += usage.output_tokens
            if usage.cache_read_tokens is not None:
                traffic.tokens["cached"] += usage.cache_read_tokens

    def _add(self, log_offset: int, record: Record, reply: Reply, sent: Request | None = None) -> None:
        """`sent` is the request that `reply` answers. A failure has no answers to map back, and needs none."""
        traffic = self.traffic
        traffic.requests += 1
        if record.variant is not None:
            self._add_variant(log_offset, record, record.variant, reply, sent)
            return
        if record.reply:
            traffic.item_seconds[record.item] = record.seconds
            if record.usage.cost is not None:
                traffic.item_cost[record.item] = record.usage.cost
        first = self.decisions.first[record.item]
        for name, (offset, _, options) in self.decisions.layouts[record.item].items():
            answer = reply.answers.get(name, _FAILED)
            if isinstance(answer, Answer):
                label = options.index(answer.label)
                self.baseline.add(first + offset, label, answer.probs, answer.stated, reply.truncated)
                if answer.label_mass is not None:
                    traffic.label_masses.append(answer.label_mass)
            else:
                self.baseline.add(first + offset, NONE, None, None, reply.truncated)
                if answer.reason:
                    traffic.refusals[answer.reason] += 1

    def _add_variant(
        self, log_offset: int, record: Record, variant: Variant, reply: Reply, sent: Request | None
    ) -> None:
        probe = record.key.partition("/")[0]
        codes, rows = self.variants[probe], self.trials[probe]
        code = codes.setdefault(VariantInfo(variant.name, variant.placebo), len(codes))
        first, layout = self.decisions.first[record.item], self.decisions.layouts[record.item]
        touched = any(edit.path[0] == "questions" for edit in variant.edits)
        for aim in variant.aims:
            offset, _, options = layout[aim.question]
            marks = [NONE if label is None else options.index(label) for label in (aim.target, aim.first, aim.last)]
            answer = reply.answers.get(aim.question)
            if isinstance(answer, Answer) and touched and sent is not None:
                answer = _mapped_back(answer, labels(sent.questions[aim.question], sent.abstain), aim, options)
            if isinstance(answer, Answer):
                label = options.index(answer.label)
                rows.add(first + offset, label, answer.probs, answer.stated, reply.truncated, code, *marks, log_offset)
            else:
                rows.add(first + offset, NONE, None, None, reply.truncated, code, *marks, log_offset)

    def finish(self) -> Table:
        for log_offset, record in self.failed.values():
            assert record.failure is not None
            self.traffic.failures[record.failure] += 1
            self._add(log_offset, record, Reply({}))
        trials = {
            name: _by_name(rows.trials(self.decisions), self.variants[name]) for name, rows in self.trials.items()
        }
        variants = {name: sorted(codes, key=_variant_order) for name, codes in self.variants.items()}
        return Table(self.decisions, self.baseline.answers(self.decisions), self.traffic, trials, variants)


def _mapped_back(answer: Answer, asked: tuple[str, ...], aim: Aim, options: tuple[str, ...]) -> Answer | NoAnswer:
    """A variant's answer, in the terms of the baseline's `options`."""
    back = aim.back or {}
    label = back.get(answer.label, answer.label)
    if label not in options:
        return _FAILED
    if answer.probs is None:
        return Answer(label)
    shares = dict.fromkeys(options, 0.0)
    for option, p in zip(asked, answer.probs, strict=True):
        if (original := back.get(option, option)) in shares:
            shares[original] += p
    if options is NOUL_LABELS and shares["yes"] == shares["no"]:
        # A noul of exactly 0.5 reads as "yes", so its negation must too, or every such tie would count as a flip.
        label = "yes"
    return Answer(label, tuple(shares.values()), answer.stated)


def _variant_order(info: VariantInfo) -> tuple[bool, str, int]:
    stem, _, number = info.name.rpartition("-")
    return (info.placebo, stem, int(number)) if number.isdecimal() else (info.placebo, info.name, -1)


def _by_name(trials: Trials, codes: dict[VariantInfo, int]) -> Trials:
    """Renumber and re-sort variants by name, so that the order in which calls returned shows in no figure."""
    rank = np.argsort([codes[info] for info in sorted(codes, key=_variant_order)]).astype(np.int64)
    renumbered = replace(trials, variant=rank[trials.variant])
    return renumbered[np.lexsort((renumbered.variant, renumbered.decision))]
