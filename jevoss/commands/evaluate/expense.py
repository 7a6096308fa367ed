"""What a run took in time and money."""

import math

import numpy as np
from msgspec import UNSET

from jevoss.analysis.table import Table, Traffic
from jevoss.results.messages import Message, Reason
from jevoss.results.run_parts import Cost, Latency, LatencyUnderLoad
from jevoss.stats.arrays import Floats, rows_by_key

FEWEST_FOR_P50 = 3
FEWEST_FOR_P95 = 20
# Calls under load count as "no slower" while their median is within this factor of those made alone.
_NO_SLOWER = 1.1
# And their mean within this one, since load can stall a few calls and leave the median as it was.
_NO_STALLS = 1.25


def latency(traffic: Traffic) -> Latency:
    """Seconds as one caller alone would see them, and beside that, as they were under the run's load."""
    seconds, loads = np.asarray(traffic.seconds), np.asarray(traffic.loads)
    seconds, loads = seconds[seconds > 0], loads[seconds > 0]  # A log may not say how long a call took.
    alone, busy = seconds[loads == 1], loads > 1
    usable = [alone]
    if len(alone) >= FEWEST_FOR_P50:
        for _, rows in rows_by_key(np.ceil(np.log2(loads)).astype(np.int64))[1:]:
            slower = _quantile(seconds[rows], 0.5) > _NO_SLOWER * _quantile(alone, 0.5)
            if slower or seconds[rows].mean() > _NO_STALLS * alone.mean():
                break
            usable.append(seconds[rows])
    p50, p95, n = _percentiles(np.concatenate(usable))
    under_load = None
    if busy.any():
        under_load = LatencyUnderLoad(*_percentiles(seconds[busy]), round(_quantile(loads[busy] * 1.0, 0.5)))
    return Latency(
        p50, p95, n, Message(Reason.FEW_CALLS_ALONE, calls=FEWEST_FOR_P95) if p95 is None else UNSET, under_load
    )


def _percentiles(seconds: Floats) -> tuple[float | None, float | None, int]:
    n = len(seconds)
    p50 = _quantile(seconds, 0.5) if n >= FEWEST_FOR_P50 else None
    return p50, _quantile(seconds, 0.95) if n >= FEWEST_FOR_P95 else None, n


def _quantile(values: Floats, share: float) -> float:
    return round(float(np.quantile(values, share)), 6)


def cost(table: Table) -> Cost:
    traffic, tokens = table.traffic, table.traffic.tokens
    billed = ~np.isnan(traffic.item_seconds)
    decisions = int(billed[table.baseline.item].sum())
    return Cost(
        total=rounded_or_none(traffic.cost) if billed.any() else None,
        per_1000=rounded_or_none(1000 * float(traffic.item_cost[billed].sum()) / decisions) if decisions else None,
        input_tokens=tokens.get("input"),
        output_tokens=tokens.get("output"),
        cached_share=tokens["cached"] / tokens["input"] if "cached" in tokens and tokens["input"] else None,
    )


def rounded_or_none(amount: float) -> float | None:
    """None for NaN, which stands for an unknown cost or time."""
    return None if math.isnan(amount) else round(float(amount), 10)
