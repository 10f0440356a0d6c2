"""Read ids and times as backends write them in their exports."""

from __future__ import annotations

import math
from datetime import UTC, datetime
from typing import Any

from spinwatch.formats.batch import parse_id
from spinwatch.text.basics import stable_id

# A time is given in the first of these units that puts it before the year 5000.
_UNITS = (1, 1e-3, 1e-6, 1e-9)
_LATEST_SECONDS = 1e11


def field(row: dict[str, Any], *names: str) -> Any:
    """The first of several spellings of a field that is there. A data frame writes NaN for one that is not."""
    for name in names:
        value = row.get(name)
        if value is not None and not (isinstance(value, float) and math.isnan(value)):
            return value
    return None


def any_id(value: object, size: int) -> int:
    """An id of `size` bytes. One that is no OpenTelemetry id is replaced by its digest."""
    if value is None:
        return 0
    if type(value) is int and 0 <= value < 1 << 8 * size:
        return value
    try:
        text = str(value).removeprefix("tr-")
        return parse_id(text if text.endswith("=") else text.replace("-", ""), size)
    except ValueError:
        return int(stable_id(value)[: 2 * size], 16)


def seconds(stamp: object) -> float:
    """A time from ISO 8601, in UTC unless it says otherwise, or from a count since the epoch. Raises ValueError."""
    if isinstance(stamp, str) and not stamp.replace(".", "", 1).isdecimal():
        moment = datetime.fromisoformat(stamp)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if isinstance(stamp, str | int | float):
        for unit in _UNITS:
            if 0 <= float(stamp) * unit < _LATEST_SECONDS:
                return float(stamp) * unit
    raise ValueError(f"{str(stamp)[:40]!r} is not a time")
