"""`install()` changes global state, so each test is a program of its own."""

import json

import pytest

from tests.support.programs import free_address, python

PRELUDE = """
import sys, spinwatch
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from spinwatch.demo.agent import run
memory = spinwatch.testing.InMemoryExporter()

def search(query):
    return "No article matches."

def work(calls=6):
    with run(trace.get_tracer("app"), "support", "Help") as agent:
        root = trace.get_current_span()
        for _ in range(calls):
            agent.use(search, query="refunds")
    return root

def names():
    trace.get_tracer_provider().force_flush()
    return [event.name.rpartition(".")[2] for event in memory.events]
"""
PROVIDER = "trace.set_tracer_provider(TracerProvider())\n"


def test_one_line_shows_a_loop_in_metrics_while_the_run_is_going():
    source = """
from tests.support.programs import fetch, total, until
spinwatch.install()
with run(trace.get_tracer("app"), "support", "Help") as agent:
    for _ in range(6):
        agent.use(search, query="refunds")
    print(until(lambda: total(fetch(sys.argv[1])[2], "spinwatch_runs_looping", task_type="support")))
"""
    address = free_address()
    done = python(PRELUDE + PROVIDER + source, f"http://{address}/metrics", SPINWATCH_PROMETHEUS_ADDRESS=address)
    assert (done.stdout, done.stderr) == ("1.0\n", "")


def test_installing_twice_is_harmless():
    source = "assert spinwatch.install(exporters=[memory]) is spinwatch.install()\nwork()\nprint(names())"
    assert python(PRELUDE + PROVIDER + source).stdout == "['detected', 'resolved']\n"


def test_before_any_provider_it_says_so_and_waits_for_one():
    source = (
        f"processor = spinwatch.install(exporters=[memory])\n{PROVIDER}processor.force_flush()\nwork()\nprint(names())"
    )
    done = python(PRELUDE + source)
    assert "set_tracer_provider" in done.stderr
    assert done.stdout == "['detected', 'resolved']\n"


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"SPINWATCH_ENABLED": "false"}, ""),
        ({"SPINWATCH_COST_MULTIPLE": "lots"}, "SPINWATCH_COST_MULTIPLE"),
        ({"SPINWATCH_EXPORTERS": "carrier-pigeon"}, "carrier-pigeon"),
    ],
)
def test_switched_off_or_badly_set_it_leaves_the_host_running(variables, said):
    done = python(PRELUDE + PROVIDER + "print(spinwatch.install())\nwork()", **variables)
    assert done.stdout == "None\n"
    assert said in done.stderr
    assert done.stderr.count("\n") == bool(said)


def test_an_evaluation_that_is_a_log_record_reaches_the_gate():
    source = """
from spinwatch.sdk.logs import logs_module
logs = logs_module("opentelemetry.sdk").LoggerProvider()
logs_module("opentelemetry").set_logger_provider(logs)
spinwatch.install(exporters=[memory])
context = trace.set_span_in_context(work(1))
names()
fields = {"name": "review", "score.label": "fail", "evaluator.type": "human"}
attributes = {f"gen_ai.evaluation.{key}": value for key, value in fields.items()}
logs.get_logger("evals").emit(context=context, event_name="gen_ai.evaluation.result", attributes=attributes)
print(names())
"""
    assert python(PRELUDE + PROVIDER + source).stdout == "['entry']\n"


@pytest.mark.parametrize(("sampler", "seen"), [("parentbased_traceidratio", False), ("spinwatch_record_all", True)])
def test_sampling_is_a_blind_spot_unless_every_span_is_recorded(sampler, seen):
    source = """
from opentelemetry.sdk.trace import sampling
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
sampler = sampling.ParentBasedTraceIdRatio(0)
trace.set_tracer_provider(TracerProvider(spinwatch.RecordAll(sampler) if "all" in sys.argv[1] else sampler))
trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))
spinwatch.install(exporters=[memory])
work()
print(bool(names()))
"""
    done = python(PRELUDE + source, sampler)
    assert done.stdout == f"{seen}\n"
    assert ("RecordAll" in done.stderr) != seen


def test_baselines_and_events_outlive_a_process_that_just_exits(tmp_path):
    settings = {"SPINWATCH_STATE_DIR": str(tmp_path), "SPINWATCH_JSONL_PATH": str(tmp_path / "events.jsonl")}
    start = PRELUDE + PROVIDER + "spinwatch.install(exporters=[])\n"
    python(start + "for _ in range(20): work(1)", **settings)
    python(start + "work(12)", SPINWATCH_REPETITION_ENABLED="false", **settings)
    assert json.loads((tmp_path / "events.jsonl").read_text().splitlines()[0])["signal"] == "cost"


def test_importing_the_package_loads_neither_numpy_nor_the_web_libraries():
    libraries = {"numpy", "werkzeug", "itsdangerous"}
    assert python(f"import spinwatch, sys; print({libraries} & set(sys.modules))").stdout == "set()\n"


def test_nothing_heavy_is_loaded():
    heavy = {"sklearn", "grpc", "rich", "aiohttp"}
    source = f"spinwatch.install()\nwork()\nnames()\nprint({heavy} & set(sys.modules))"
    assert python(PRELUDE + PROVIDER + source, SPINWATCH_PROMETHEUS_ADDRESS=free_address()).stdout == "set()\n"
