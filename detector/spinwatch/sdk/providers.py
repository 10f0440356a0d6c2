"""Find the SDK's tracer provider behind a library's proxy."""

from __future__ import annotations

import gc
import os
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

_MAX_PROXIES = 8


def real_provider(provider: Any) -> Any:
    """The SDK provider that `provider` is or stands for. If there is not just one, `provider` itself."""
    layer = [provider]
    for _ in range(_MAX_PROXIES):
        real = {id(each): each for each in layer if isinstance(each, TracerProvider)}
        if real:
            return real.popitem()[1] if len(real) == 1 else provider
        layer = [inner for proxy in layer for inner in _providers_held_by(proxy)]
    return provider


def takes_processors(provider: Any) -> bool:
    return hasattr(provider, "add_span_processor")


def _providers_held_by(proxy: object) -> list[trace.TracerProvider]:
    """Asking the garbage collector finds them under any name, in slots too, and runs none of the proxy's code."""
    held = gc.get_referents(proxy)
    held += [value for each in held if type(each) is dict for value in each.values()]
    return [each for each in held if isinstance(each, trace.TracerProvider)]


def sdk_is_disabled() -> bool:
    return os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
