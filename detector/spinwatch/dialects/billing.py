"""Read what decides the price of a model call's tokens: which model answered, and who served it."""

from __future__ import annotations

import ipaddress
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from spinwatch.dialects.base import Fields
from spinwatch.model.costs import BilledModel
from spinwatch.text.basics import label
from spinwatch.text.names import NameCleaner

_PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".lan", ".svc")


def billed_as(model: str | None, fields: Fields[Any], clean: NameCleaner) -> str | None:
    """The key of the call's `BilledModel`. `model` is the clean name of the model that answered."""
    if model is None:
        return None
    requested = None if fields.requested_model == model else clean.attribute(fields.requested_model)
    return _key(model, requested, clean.attribute(fields.provider), label(fields.server))


@lru_cache(maxsize=256)
def _key(model: str, requested: str | None, provider: str | None, server: str | None) -> str:
    network = "private" if server and _is_private(server) else ""
    return BilledModel(model, requested or "", (provider or "").lower(), network).key


def _is_private(server: str) -> bool:
    """Whether a host, or the host in a URL, cannot be on the internet."""
    try:
        host = urlsplit(server).hostname if "//" in server else server.lower()
    except ValueError:
        return False
    if not host:
        return False
    if host.count(":") == 1:
        host = host.partition(":")[0]
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(_PRIVATE_DOMAINS)
