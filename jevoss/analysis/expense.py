"""What a run took in time and money."""

import math

import numpy as np

from jevoss.analysis.arrays import Floats, Json, groups
from jevoss.analysis.table import Table, Traffic

FEWEST_FOR_P50 = 3
FEWEST_FOR_P95 = 20
# Calls under load count as "no slower" while their median is within this factor of those made alone.
_NO_SLOWER = 1.1
# And their mean within this one, since load can stall a few calls and leave the median as it was.
_NO_STALLS = 1.25


def latency(traffic: Traffic) -> Json:
    """Seconds as one caller alone would see them, and beside that, as they were under our own load."""
    seconds, loads = np.asarray(traffic.seconds), np.asarray(traffic.loads)
    alone = seconds[loads == 1]
    usable = [alone]
    if len(alone) >= FEWEST_FOR_P50:
        for _, rows in groups(np.ceil(np.log2(loads)).astype(np.int64))[1:]:
            slower = _quantile(seconds[rows], 0.5) > _NO_SLOWER * _quantile(alone, 0.5)
            if slower or seconds[rows].mean() > _NO_STALLS * alone.mean():
                break
            usable.append(seconds[rows])
    result = _percentiles(np.concatenate(usable))
    if result["p95"] is None:
        result["reason"] = f"p95 needs {FEWEST_FOR_P95} calls that our own load did not slow; --latency N makes them"
    busy = loads > 1
    under_load = (
        _percentiles(seconds[busy]) | {"concurrency": round(_quantile(loads[busy] * 1.0, 0.5))} if busy.any() else None
    )
    return result | {"under_load": under_load}


def _percentiles(seconds: Floats) -> Json:
    n = len(seconds)
    return {
        "p50": _quantile(seconds, 0.5) if n >= FEWEST_FOR_P50 else None,
        "p95": _quantile(seconds, 0.95) if n >= FEWEST_FOR_P95 else None,
        "n": n,
    }


def _quantile(values: Floats, share: float) -> float:
    return round(float(np.quantile(values, share)), 6)


def cost(table: Table) -> Json:
    """`total` is the whole run's bill. `per_1000` is for decisions as they would be asked in use, with no probes."""
    traffic, tokens = table.traffic, table.traffic.tokens
    billed = ~np.isnan(traffic.item_seconds)
    decisions = int(billed[table.baseline.item].sum())
    per_1000 = 1000 * float(traffic.item_cost[billed].sum()) / decisions if decisions else math.nan
    return {
        "total": _dollars(traffic.cost if billed.any() else math.nan),
        "per_1000": _dollars(per_1000),
        "input_tokens": tokens.get("input"),
        "output_tokens": tokens.get("output"),
        "cached_share": tokens["cached"] / tokens["input"] if "cached" in tokens and tokens["input"] else None,
    }


def _dollars(amount: float) -> float | None:
    return None if math.isnan(amount) else round(amount, 10)
