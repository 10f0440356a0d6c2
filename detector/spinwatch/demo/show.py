"""Play the scenes under the real SDK and processor, and print what Spinwatch makes of them."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from contextvars import Context
from pathlib import Path
from typing import Any

from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from rich.console import Console
from rich.text import Text

from spinwatch.demo.scenes import Scenes
from spinwatch.errors import UserError
from spinwatch.model import events
from spinwatch.model.events import Event
from spinwatch.report.terminal import STYLES, plain, print_rows
from spinwatch.runtime import exporters
from spinwatch.sdk.processor import LoopDetectorProcessor, worker_of
from spinwatch.settings import Gate, Prometheus, Settings
from spinwatch.testing import InMemoryExporter

_ALERT_METRICS = ("findings_total", "critical_run_wasted", "wasted_tokens_total", "gate_decisions", "baseline_median")
# With --serve: a runaway long enough to page, then a pause long enough for the page to resolve.
_RUNAWAY_STEPS = 100
_QUIET_STEPS = 200
_STEP_SECONDS = 2


class Show:
    """One showing of the demo, with its own provider, processor and metrics."""

    def __init__(self, console: Console, address: str | None) -> None:
        gate = Gate(model_families={"scripted": "scripted"})
        settings = Settings(gate=gate, prometheus=Prometheus(address=address or "off"))
        self._console = console
        self._address = address
        self._events = InMemoryExporter()
        loaded: list[Any] = exporters.load(["prometheus"], settings)
        (self._metrics,) = loaded
        if address and self._metrics.port is None:
            raise UserError(f"{address} is not free; choose another with --metrics")
        self._processor = LoopDetectorProcessor(settings, [self._events, self._metrics])
        self._provider = TracerProvider(ALWAYS_ON, Resource({SERVICE_NAME: "demo-shop"}))
        self._provider.add_span_processor(self._processor)

    def play(self, save: Path | None) -> None:
        spans = InMemorySpanExporter()
        self._provider.add_span_processor(SimpleSpanProcessor(spans))
        self._console.print(
            "The model in this demo is a script. The tools, the OpenTelemetry SDK and Spinwatch are real."
        )
        with tempfile.TemporaryDirectory() as folder:
            scenes = Scenes(self._provider.get_tracer("spinwatch.demo"), Path(folder))
            for title, scene in scenes.programme():
                self._console.print(f"\n{title}", style="bold")
                scene()
                self._provider.force_flush()
                rows = [*self._news(), *self._refusal(spans.get_finished_spans()[-1])]
                print_rows(self._console, rows or [(plain("quiet", "green"), "no finding")])
            self._print_metrics()
            spans.shutdown()
            if save is not None:
                from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans  # noqa: PLC0415

                save.write_bytes(encode_spans(spans.get_finished_spans()).SerializeToString())
            if self._address:
                self._go_on(scenes)

    def close(self) -> None:
        self._provider.shutdown()

    def _news(self) -> Iterator[tuple[Text, str]]:
        news: list[Event] = self._events.events
        while news:
            event = news.pop(0)
            data = event.data
            if event.name == events.LOOP_DETECTED:
                yield plain(data["severity"], STYLES[data["severity"]]), f"step {data['step']}: {data['summary']}"
            elif event.name == events.REFLECTION_ENTRY:
                yield (
                    plain("entry", "cyan"),
                    f"{data['symptom']}; admitted to reflection because {data['independence']}",
                )

    def _refusal(self, root: Any) -> Iterator[tuple[Text, str]]:
        """Why the gate turned away a run that ended on a failing verdict."""
        detector = worker_of(self._processor).detector
        with detector.lock:
            runs = detector.engine.reports(root.context.trace_id)
        for run in runs:
            if not run.decision.admitted and any(not verdict.passed for verdict in run.verdicts):
                yield plain("no entry", "cyan"), f"{run.decision.reason}: {run.decision.explanation}"

    def _print_metrics(self) -> None:
        self._console.print("\nWhat an alert would see", style="bold")
        for line in self._metrics.render()[0].decode().splitlines():
            series, _, value = line.rpartition(" ")
            if line.removeprefix("spinwatch_").startswith(_ALERT_METRICS) and float(value):
                self._console.print(f"  {series} {float(value):.0f}", soft_wrap=True)

    def _go_on(self, scenes: Scenes) -> None:
        url = f"http://{str(self._address).rpartition(':')[0] or '127.0.0.1'}:{self._metrics.port}"
        self._console.print(
            f"\nServing {url}/metrics and {url}/runs, with a runaway every ten minutes. Ctrl-C ends it."
        )
        while True:
            with closing(scenes.searches()) as runaway:
                for _ in range(_RUNAWAY_STEPS):
                    next(runaway)
                    self._pass_time(scenes)
            for _ in range(_QUIET_STEPS):
                self._pass_time(scenes)

    def _pass_time(self, scenes: Scenes) -> None:
        # In an empty context, so that these runs do not become part of the open runaway.
        Context().run(scenes.ordinary, 4)
        time.sleep(_STEP_SECONDS)
        print_rows(self._console, self._news())
