"""The templates that the live view and `scan --html` share. They escape every value and load nothing."""

from __future__ import annotations

import base64
import hashlib
from datetime import datetime
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from spinwatch.forks import forks
from spinwatch.model.events import iso_time
from spinwatch.report import charts
from spinwatch.report.overview import trend, wasted_in
from spinwatch.text.basics import plural, printable

if TYPE_CHECKING:
    from jinja2 import Environment

# A page is updated this often, so it cannot tell a shorter time.
_JUST_NOW_SECONDS = 2


def render(template: str, **values: Any) -> str:
    with forks.postponed():  # the first page imports Jinja
        compiled = _environment().get_template(template)
    return compiled.render(values)


def duration(seconds: float) -> str:
    """Format a length of time roughly: 40 s, 12 min, 3 h or 5 days."""
    for size, unit in ((86_400, "days"), (3_600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds // size:,.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 1 else "under 1 s"


def ago(seconds: float) -> str:
    return f"{duration(seconds)} ago" if seconds >= _JUST_NOW_SECONDS else "just now"


def moment(seconds: float) -> str:
    return f"{datetime.fromisoformat(iso_time(seconds)):%Y-%m-%d %H:%M:%S} UTC"


def short_moment(seconds: float, now: float) -> str:
    """A time in UTC that fits a phone's column: `7 Mar 14:05`, or for another year `7 Mar 2025`."""
    then, today = (datetime.fromisoformat(iso_time(each)) for each in (seconds, now))
    return f"{then.day} {then:%b %H:%M}" if then.year == today.year else f"{then.day} {then:%b %Y}"


@cache
def _environment() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined  # noqa: PLC0415 - only once a page is wanted

    environment = Environment(
        loader=PackageLoader("spinwatch.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value, lines=True) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "count": "{:,.0f}".format,
        "plural": plural,
        "duration": duration,
        "ago": ago,
        "moment": moment,
        "short_moment": short_moment,
        "iso": iso_time,
        "trend": trend,
        "wasted_in": wasted_in,
    }
    environment.globals |= {"asset": _asset, "asset_hash": _asset_hash, "charts": charts}
    return environment


@cache
def _asset(name: str) -> str:
    return files("spinwatch.report").joinpath("templates", name).read_text("utf-8")


def _asset_hash(name: str) -> str:
    """An inline script's or style's hash, by which the Content-Security-Policy allows it and no other."""
    return f"sha256-{base64.b64encode(hashlib.sha256(_asset(name).encode()).digest()).decode()}"
