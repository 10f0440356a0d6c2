"""Build one family of metrics."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from prometheus_client import Metric

Row = tuple[Mapping[str, str], float]


def metric(name: str, text: str, rows: Iterable[Row] = ()) -> Metric:
    """A counter if its name ends in `_total`, else a gauge."""
    family = Metric(f"spinwatch_{name.removesuffix('_total')}", text, "counter" if name.endswith("_total") else "gauge")
    for labels, value in rows:
        family.add_sample(f"spinwatch_{name}", dict(labels), value)
    return family
