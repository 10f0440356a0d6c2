"""The kinds of value that settings are made of."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

Positive = Annotated[float, Meta(gt=0, le=1e15)]
NonNegative = Annotated[float, Meta(ge=0, le=1e15)]
Multiple = Annotated[float, Meta(gt=1, le=1e15)]
Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=1)]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of settings. Unknown keys are refused."""


def split_address(address: str) -> tuple[str, int]:
    """Split `HOST:PORT`. A missing host means loopback."""
    host, _, port = address.rpartition(":")
    if "/" in host or not (port.isascii() and port.isdigit() and int(port) < 2**16):
        raise ValueError(f"address {address!r} is not HOST:PORT")
    return host.strip("[]") or "127.0.0.1", int(port)
