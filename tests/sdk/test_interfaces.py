"""Every SDK interface that Spinwatch implements, called through the SDK. CI runs this on the oldest and the newest."""

import importlib
import inspect
from dataclasses import dataclass

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, Sampler

import spinwatch
from spinwatch.demo.agent import run
from spinwatch.sdk.logs import LogProcessor, logs_module
from spinwatch.testing import InMemoryExporter

LOGS = logs_module("opentelemetry.sdk")


def search(query):
    return "No article matches."


def finds_a_loop(provider, processor, memory):
    with run(provider.get_tracer("app"), "support", "Help") as agent:
        for _ in range(6):
            agent.use(search, query="refunds")
    assert processor.force_flush()
    return any(event.name == "spinwatch.loop.detected" for event in memory.events)


@pytest.mark.parametrize(
    ("ours", "interface"),
    [
        (spinwatch.LoopDetectorProcessor, SpanProcessor),
        (LogProcessor, LOGS.LogRecordProcessor),
        (spinwatch.RecordAll, Sampler),
    ],
)
def test_every_method_takes_what_the_sdk_may_pass_by_position_or_by_name(ours, interface):
    for name, method in inspect.getmembers(interface, inspect.isfunction):
        parameters = inspect.signature(method).parameters.values()
        signature = inspect.signature(getattr(ours, name))
        assert signature.bind(*(each for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD))
        assert signature.bind(**{each.name: None for each in parameters if each.kind is not each.VAR_KEYWORD})


def test_the_hosts_providers_flush_and_shut_down_and_later_processors_lose_nothing(caplog):
    export = importlib.import_module(f"{LOGS.__name__}.export")
    delivered = export.InMemoryLogRecordExporter()
    provider = TracerProvider(spinwatch.RecordAll(ALWAYS_OFF), shutdown_on_exit=False)
    logs = LOGS.LoggerProvider(shutdown_on_exit=False)
    memory = InMemoryExporter()
    processor = spinwatch.install(provider, exporters=[memory], logger_provider=logs)
    logs.add_log_record_processor(export.BatchLogRecordProcessor(delivered, schedule_delay_millis=60_000))
    assert finds_a_loop(provider, processor, memory)
    assert provider.force_flush()
    assert logs.force_flush()
    logs.get_logger("app").emit(body="last words")
    logs.shutdown()
    provider.shutdown()
    assert len(delivered.get_finished_logs()) == 1
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


@dataclass
class Proxy(trace.TracerProvider):
    """It compares by value, so it has no hash, and it takes no processor itself."""

    inner: object

    def get_tracer(self, *arguments, **options):
        return self.inner.get_tracer(*arguments, **options)


@pytest.mark.parametrize("depth", [1, 3])
def test_install_and_a_guard_find_the_provider_behind_proxies(depth):
    provider = real = TracerProvider(shutdown_on_exit=False)
    for _ in range(depth):
        provider = Proxy(provider)
    memory = InMemoryExporter()
    processor = spinwatch.install(provider, exporters=[memory])
    assert spinwatch.install(provider) is spinwatch.install(real) is processor
    assert finds_a_loop(provider, processor, memory)
    with spinwatch.Guard(max_rounds=1, tracer_provider=provider) as guard:
        spinwatch.record_evaluation("check", passed=False)
        assert guard.check().reason == "budget"
    real.shutdown()
