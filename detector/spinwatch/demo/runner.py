"""Play the scenarios under the real SDK and processor, and print what Spinwatch makes of them."""

from __future__ import annotations

import secrets
import time
from collections.abc import Iterator
from contextvars import Context
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from opentelemetry.sdk.resources import SERVICE_INSTANCE_ID, SERVICE_NAME, Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from rich.console import Console
from rich.text import Text

from spinwatch.demo.agent import MODEL
from spinwatch.demo.scenarios import Scenarios
from spinwatch.errors import UserError
from spinwatch.guard.guard import Guard
from spinwatch.model import events
from spinwatch.model.events import Event
from spinwatch.report.terminal import STYLES, plain, print_rows
from spinwatch.runtime import exporters
from spinwatch.sdk.processor import LoopDetectorProcessor, worker_of
from spinwatch.settings import Content, Gate, Price, Prometheus, Settings, View, split_address
from spinwatch.testing import InMemoryExporter
from spinwatch.web.client import url_on_this_machine

_ALERT_METRICS = (
    "findings_total",
    "critical_run_wasted",
    "wasted_tokens_total",
    "gate_decisions",
    "guard_outcomes",
    "baseline_median",
)
# With --serve: a runaway that goes on for long enough to page if nobody stops it, and then a pause.
_RUNAWAY_SECONDS = 300
_QUIET_STEPS = 20
_STEP_SECONDS = 1
# Made up, like the model.
_PRICES = {MODEL: Price(input=3, output=15)}


class Demo:
    """One run of the demo, with its own provider, processor and metrics. It writes only in `folder`."""

    def __init__(self, console: Console, folder: Path, address: str | None, view: View) -> None:
        settings = Settings(
            state_dir=str(folder / "state"),
            gate=Gate(model_families={"scripted": "scripted"}, own_families=("scripted",)),
            content=Content(capture=True),
            prometheus=Prometheus(address=address or "off"),
            view=replace(view, token=view.token or secrets.token_urlsafe(9)),
            prices=_PRICES,
        )
        self._console = console
        self._folder = folder
        self._address = address
        self._view = settings.view
        # A token of the user's own may guard more than this demo, so it is not printed.
        self._token_text = "your view.token" if view.token else f"the token {settings.view.token}"
        self._events = InMemoryExporter()
        loaded: list[Any] = exporters.load(["prometheus", "journal"], settings)
        self._metrics = loaded[0]
        if address and self._metrics.port is None:
            raise UserError(f"{address} is not free; choose another with --metrics")
        self._processor = LoopDetectorProcessor(settings, [self._events, *loaded])
        resource = Resource({SERVICE_NAME: "demo-shop", SERVICE_INSTANCE_ID: "demo-1"})
        # The user's OTEL_* limits are for the user's own programs.
        limits = SpanLimits(
            max_attributes=SpanLimits.UNSET,
            max_span_attributes=SpanLimits.UNSET,
            max_events=SpanLimits.UNSET,
            max_event_attributes=SpanLimits.UNSET,
            max_attribute_length=SpanLimits.UNSET,
            max_span_attribute_length=SpanLimits.UNSET,
        )
        self._provider = TracerProvider(ALWAYS_ON, resource, span_limits=limits)
        self._provider.add_span_processor(self._processor)

    def play(self, save: Path | None) -> None:
        spans = InMemorySpanExporter()
        self._provider.add_span_processor(SimpleSpanProcessor(spans))
        self._console.print(
            "The model in this demo is a script. The tools, the OpenTelemetry SDK and Spinwatch are real."
        )
        scenarios = Scenarios(self._provider, self._folder)
        for title, scenario in scenarios.in_order():
            self._console.print(f"\n{title}", style="bold")
            scenario()
            self._provider.force_flush()
            rows = [*self._event_rows(), *self._record_rows(spans.get_finished_spans()[-1])]
            print_rows(self._console, rows or [(plain("quiet", "green"), "no finding")])
        self._print_metrics()
        spans.shutdown()
        if save is not None:
            from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans  # noqa: PLC0415

            save.write_bytes(encode_spans(spans.get_finished_spans()).SerializeToString())
        if self._address:
            self._serve_runaways(scenarios, self._address)

    def close(self) -> None:
        self._provider.shutdown()

    def _event_rows(self) -> Iterator[tuple[Text, str]]:
        pending: list[Event] = self._events.events
        while pending:
            event = pending.pop(0)
            data = event.data
            if event.name == events.LOOP_DETECTED:
                yield plain(data["severity"], STYLES[data["severity"]]), f"step {data['step']}: {data['summary']}"
            elif event.name == events.REFLECTION_ENTRY:
                yield (
                    plain("entry", "cyan"),
                    f"{data['symptom']}; admitted to reflection because {data['independence']}",
                )

    def _record_rows(self, root: Any) -> Iterator[tuple[Text, str]]:
        """What a guard did about a run, and why the gate turned away one that ended on a failing verdict."""
        detector = worker_of(self._processor).detector
        with detector.lock:
            runs = detector.engine.records(root.context.trace_id)
        for run in runs:
            for each in run.interventions:
                yield plain(each.rung, "cyan"), f"step {each.step}: the model is told how it has repeated {each.tool}"
            if run.outcome_of("nudge") == "recovered":
                yield plain("recovered", "green"), f"step {run.totals.steps}: it took another way, and finished"
            if not run.decision.admitted and any(not verdict.passed for verdict in run.verdicts):
                yield plain("no entry", "cyan"), f"{run.decision.reason}: {run.decision.explanation}"

    def _print_metrics(self) -> None:
        self._console.print("\nWhat an alert would see", style="bold")
        for line in self._metrics.render()[0].decode().splitlines():
            series, _, value = line.rpartition(" ")
            if line.removeprefix("spinwatch_").startswith(_ALERT_METRICS) and float(value):
                self._console.print(f"  {series} {float(value):.0f}", soft_wrap=True)

    def _serve_runaways(self, scenarios: Scenarios, address: str) -> None:
        host, _ = split_address(address)
        url = (self._view.url or url_on_this_machine(host, self._metrics.port)).rstrip("/")
        self._console.print(f"\nThe live view is at {url}/", style="bold", soft_wrap=True)
        self._console.print(f"Sign in with any name and {self._token_text}", style="bold")
        self._console.print("The dollars are at a made-up price. Ctrl-C ends the demo.")

        def announce(trace_id: str) -> None:
            self._console.print("\nA run is starting to go round in circles. Open it, and press Stop:", style="bold")
            self._console.print(f"  {url}/runs/{trace_id}", soft_wrap=True)

        pass_time = partial(self._pass_time, scenarios)
        for number in count(1):
            # This guard leaves the loop to a person. By default it would stop a critical run by itself.
            guard = Guard(max_seconds=_RUNAWAY_SECONDS, stop_on=None, tracer_provider=self._provider)
            handoff = scenarios.runaway(guard, f"chat-{number}", on_start=announce, between_steps=pass_time)
            if handoff is not None:
                summary = handoff.to_markdown().partition("\n\n## ")[0]
                self._console.print("\nThe guard ended the run. Its handoff begins:", style="bold")
                self._console.print(f"\n{summary}\n\nThe next runaway starts in {_QUIET_STEPS * _STEP_SECONDS} s.")
            for _ in range(_QUIET_STEPS):
                pass_time()

    def _pass_time(self, scenarios: Scenarios) -> None:
        # In an empty context, so that these runs do not become part of the open runaway.
        Context().run(scenarios.ordinary, 2)
        time.sleep(_STEP_SECONDS)
        print_rows(self._console, self._event_rows())
