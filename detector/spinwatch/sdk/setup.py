"""Attach Spinwatch to the host's providers."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from opentelemetry import trace

from spinwatch.error_log import describe, log
from spinwatch.errors import UserError
from spinwatch.forks import forks
from spinwatch.model.events import Exporter
from spinwatch.runtime import exporters as registry
from spinwatch.runtime.baseline_sync import Exchange, exchange_for
from spinwatch.sdk.logs import LogProcessor, logs_module
from spinwatch.sdk.processor import LoopDetectorProcessor, live, worker_of
from spinwatch.sdk.providers import real_provider, sdk_is_disabled, takes_processors
from spinwatch.sdk.sampling import drops_spans
from spinwatch.settings import Settings

_installing = threading.RLock()
# Processors that wait for the global provider to be set. Until then nothing else keeps them alive.
_waiting: list[_InstalledProcessor] = []


class _InstalledProcessor(LoopDetectorProcessor):
    """Unlike a bare processor, it keeps its baselines where the settings say."""

    # The provider that it watches. It is told by identity, since a provider need not be hashable.
    provider: object = None

    def _baselines(self) -> Exchange | None:
        return exchange_for(self._settings)


def install(
    tracer_provider: trace.TracerProvider | None = None,
    *,
    settings: Settings | None = None,
    exporters: Iterable[Exporter] | None = None,
    logger_provider: Any = None,
) -> LoopDetectorProcessor | None:
    """Watch the spans of `tracer_provider` and the logs of `logger_provider`, by default the global ones.

    `exporters` replaces those that the `exporters` setting names. Calling it again returns the same
    processor. It never raises: if Spinwatch or the SDK is switched off, or a setting is refused
    (which is logged), it returns None and leaves nothing running.
    """
    try:
        with forks.postponed(), _installing:
            return _install(tracer_provider or trace.get_tracer_provider(), settings, exporters, logger_provider)
    except Exception as error:  # noqa: BLE001 - nothing reaches the host
        log.error("spinwatch is not running: %s", describe(error))
        return None


def auto_install() -> None:
    """Called by `opentelemetry-instrument`. `SPINWATCH_ENABLED=false` switches it off."""
    if "spinwatch" not in os.environ.get("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "").replace(" ", "").split(","):
        install()


def _install(
    provider: Any, settings: Settings | None, exporters: Iterable[Exporter] | None, logger_provider: Any
) -> LoopDetectorProcessor | None:
    if sdk_is_disabled():
        return None
    _attach_to_global()
    provider = real_provider(provider)
    for known in list(live):
        if isinstance(known, _InstalledProcessor) and known.provider is provider:
            return known
    settings = Settings.load() if settings is None else settings.checked()
    if not settings.enabled:
        return None
    if not (isinstance(provider, trace.ProxyTracerProvider) or takes_processors(provider)):
        raise UserError(f"{type(provider).__name__} takes no span processor; pass an SDK TracerProvider to install()")
    names = [*(settings.exporters if exporters is None else ()), *registry.implied_by(settings)]
    with ExitStack() as undo:
        loaded = [exporter for name in dict.fromkeys(names) for exporter in _load(name, settings, undo)]
        processor = _InstalledProcessor(settings, [*(exporters or ()), *loaded])
        undo.pop_all()  # from here on the exporters are the processor's
        undo.callback(processor.shutdown)
        _connect(processor, provider, logger_provider)
        undo.pop_all()
    return processor


def _load(name: str, settings: Settings, undo: ExitStack) -> list[Exporter]:
    """An exporter may open a port as it is made, which must close if a later one is refused."""
    loaded = registry.load([name], settings)
    for exporter in loaded:
        undo.callback(_shut_down, exporter)
    return loaded


def _shut_down(exporter: Any) -> None:
    # It may have no such method, and the refusal is what the user needs to hear of.
    with suppress(Exception):
        exporter.shutdown()


def _connect(processor: _InstalledProcessor, provider: Any, logger_provider: Any) -> None:
    chores = worker_of(processor).chores
    if not _attach_logs(weakref.ref(processor), logger_provider):
        chores.append(partial(_attach_logs, weakref.ref(processor), None))
    if isinstance(provider, trace.ProxyTracerProvider):
        # Setting a provider here would make OpenTelemetry refuse the one that the host sets later.
        log.warning(
            "spinwatch: no tracer provider is set, so it waits for one and may miss the first spans; "
            "call opentelemetry.trace.set_tracer_provider(TracerProvider()) before spinwatch.install()"
        )
        processor.provider = provider
        _waiting.append(processor)
        chores.append(_attach_to_global)
    else:
        _attach(processor, provider)


def _attach(processor: _InstalledProcessor, provider: Any) -> None:
    provider.add_span_processor(processor)
    processor.provider = provider
    if hasattr(provider, "sampler") and drops_spans(provider.sampler):
        worker = worker_of(processor)
        worker.put(partial(worker.detector.engine.counters.blind.update, ["sampled"]))


def _attach_to_global() -> bool:
    """Attach a processor that waits for the global provider, and return whether that provider is there."""
    provider = real_provider(trace.get_tracer_provider())
    if not takes_processors(provider):
        return False
    with forks.postponed(), _installing:
        while _waiting:
            _attach(_waiting.pop(), provider)
    return True


def _attach_logs(reference: weakref.ref[LoopDetectorProcessor], provider: Any) -> bool:
    provider = provider or _logs.get_logger_provider()
    if not hasattr(provider, "add_log_record_processor"):
        return False
    if (processor := reference()) is not None:
        provider.add_log_record_processor(LogProcessor(processor))
    return True


_logs = logs_module("opentelemetry")
