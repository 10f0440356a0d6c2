"""Put spans through Spinwatch: as a scan does, and through the real SDK."""

import json
from dataclasses import dataclass
from pathlib import Path

from opentelemetry import trace as api
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from spinwatch import LoopDetectorProcessor, Settings
from spinwatch.formats.batch import Batch
from spinwatch.report.json_lines import run_to_dict
from spinwatch.scan.replay import Replay, sorted_input
from spinwatch.scan.sources import Sources
from spinwatch.sdk.processor import worker_of
from spinwatch.testing import InMemoryExporter
from tests.support.otlp import nanoseconds

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"
SCENARIOS = json.loads((DATA / "scenarios" / "expected.json").read_text("utf-8"))
CAPTURES = json.loads((DATA / "frameworks" / "expected.json").read_text("utf-8"))


@dataclass
class Scan:
    runs: list
    events: list

    @property
    def run(self):
        """The last run of the input."""
        return self.runs[-1]

    @property
    def findings(self):
        return [finding for run in self.runs for finding in run["findings"]]

    @property
    def verdicts(self):
        return [(finding["signal"], finding["severity"]) for finding in self.findings]

    def named(self, suffix):
        return [event.to_dict() for event in self.events if event.name.endswith(suffix)]


def batch_of(*traces):
    return Batch([span for trace in traces for span in trace.spans], [log for trace in traces for log in trace.logs])


def judge(*traces, **settings):
    return judge_batch(batch_of(*traces), **settings)


def judge_batch(batch, **overrides):
    settings, events = Settings(**overrides).checked(), []
    with sorted_input([batch], settings) as sorter:
        replay = Replay(sorter, settings, emit=events.append)
        return Scan([run_to_dict(run, replay.engine.events, replay.engine.context.settings) for run in replay], events)


def read(*paths):
    batches = list(Sources(paths, print))
    return Batch([span for each in batches for span in each.spans], [log for each in batches for log in each.logs])


def scenario(name):
    return read(DATA / "scenarios" / f"{name}.gz")


def capture_files(name):
    paths = (DATA / "frameworks" / each for each in (name, name.replace(".otlp.", ".logs.")))
    return [path for path in paths if path.exists()]


def detections(events):
    """What must be equal by every way in."""
    found = (event if isinstance(event, dict) else event.to_dict() for event in events)
    keys = "trace_id", "span_id", "signal", "severity", "summary", "task_type", "id"
    return sorted(tuple(each[key] for key in keys) for each in found if each["event"] == "spinwatch.loop.detected")


def verdicts_of(events, signals=("repetition", "verifier", "cost")):
    """Which runs got which findings."""
    return sorted(
        (trace, signal, severity) for trace, _, signal, severity, *_ in detections(events) if signal in signals
    )


class _GivenIds(RandomIdGenerator):
    span = None

    def generate_trace_id(self):
        return self.span.trace_id if self.span else super().generate_trace_id()

    def generate_span_id(self):
        return self.span.span_id if self.span else super().generate_span_id()


class Host:
    """A program with the real SDK, and by default with Spinwatch's processor."""

    def __init__(self, *exporters, service="shop", processors=None, **settings):
        self._ids, self.memory = _GivenIds(), InMemoryExporter()
        self.processor = None
        if processors is None:
            self.processor = LoopDetectorProcessor(Settings(**settings), [self.memory, *exporters])
        resource, limits = Resource({"service.name": service}), SpanLimits(max_span_attributes=4_096)
        self.provider = TracerProvider(None, resource, False, id_generator=self._ids, span_limits=limits)
        for processor in processors or [self.processor]:
            self.provider.add_span_processor(processor)
        self._tracer, self._open = self.provider.get_tracer("tests"), {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.provider.shutdown()

    @property
    def events(self):
        assert self.processor.force_flush()
        return self.memory.events

    @property
    def snapshot(self):
        assert self.processor.force_flush()
        return worker_of(self.processor).detector.snapshot()

    def span(self, trace_id, span_id):
        return self._open[trace_id, span_id]

    def play(self, *traces, leave_open=False):
        for trace in traces:
            self.play_spans(trace.spans, leave_open=leave_open)

    def play_spans(self, spans, *, leave_open=False, before_each=lambda _: None):
        """Start and end each span, and add each event, in the order of their times."""
        by_trace = {}
        for span in spans:
            by_trace.setdefault(span.trace_id, []).append(span)
        for each in by_trace.values():
            known = {span.span_id: span for span in each}
            moments = [
                (event.time, 0, number, span, event) for number, span in enumerate(each) for event in span.events
            ]
            moments += [(span.end, 1 + span.root, number, span, None) for number, span in enumerate(each)]
            for *_, span, event in sorted(moments, key=lambda moment: (min(moment[0], moment[3].end), *moment[1:3])):
                before_each(span.end if event is None else event.time)
                live = self._started(span, known)
                if event is not None:
                    live.add_event(event.name, event.attributes, nanoseconds(event.time))
                elif not (leave_open and span.root):
                    if span.error is not None:
                        live.set_status(api.StatusCode.ERROR, span.error)
                    live.end(nanoseconds(span.end))

    def send(self, spans):
        """End each span under a parent that is not in this process's care. A span may be sent twice."""
        for span in spans:
            parent = api.NonRecordingSpan(api.SpanContext(span.trace_id, span.parent_id, False, api.TraceFlags(1)))
            self._ids.span = span
            start = nanoseconds(span.start)
            live = self._tracer.start_span(
                span.name, api.set_span_in_context(parent), attributes=span.attributes, start_time=start
            )
            self._ids.span = None
            live.end(nanoseconds(span.end))

    def _started(self, span, known):
        key = span.trace_id, span.span_id
        if key not in self._open:
            parent = known.get(span.parent_id)
            context = api.set_span_in_context(self._started(parent, known)) if parent else Context()
            self._ids.span = span
            self._open[key] = self._tracer.start_span(
                span.name, context, attributes=span.attributes, start_time=nanoseconds(span.start)
            )
            self._ids.span = None
        return self._open[key]
