"""Real Prometheus and Alertmanager, with the shipped rules and routing."""

import json
import re
import sys
import threading
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import pytest
import yaml
from msgspec.structs import replace

from spinwatch_exporters.prometheus import PrometheusExporter
from tests.support.browser import chromium, sign_in, tab
from tests.support.judging import ROOT, Host
from tests.support.live_view import BOTH_TOKENS, SENDERS_TOKEN, TOKEN, behind_otlp, id_of
from tests.support.programs import Endpoint, program, run, running, until
from tests.support.receiver import Receiver, alertmanager, post, prometheus
from tests.support.traces import Trace, failed_run, healthy, history, loop

pytestmark = pytest.mark.integration
BOARDS = [json.loads(path.read_text()) for path in (ROOT / "grafana" / "dashboards").iterdir()]
TARGETS = [target for board in BOARDS for panel in board["panels"] for target in panel["targets"]]
# It never gives up, and its guard leaves it to a person. Without install(), it serves nothing itself.
RUNAWAY = """
import time, spinwatch
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from spinwatch.demo.agent import run

def search(query):
    return "No article matches. " * 400

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), schedule_delay_millis=200))
trace.set_tracer_provider(provider)
with run(trace.get_tracer("agent"), "support", "Help", "chat-42") as agent:
    with spinwatch.Guard(stop_on=None, max_seconds=200) as guard:
        steps = 0
        while not (ruling := guard.check()).stop:
            agent.use(search, query="refunds")
            steps += 1
            time.sleep(0.02 if steps < 20 else 1)
print(ruling.handoff.to_json())
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """An agent with Spinwatch in process, a receiver for runaways, and one that gets a usual fleet all the time."""
    folder = tmp_path_factory.mktemp("stack")
    stop = threading.Event()
    with ExitStack() as parts:
        hook = parts.enter_context(Endpoint())
        address = parts.enter_context(alertmanager(folder, hook.url))
        exporter = PrometheusExporter(address="127.0.0.1:0", linger_seconds=0)
        host = parts.enter_context(Host(exporter))
        fleet = parts.enter_context(Receiver(folder / "fleet"))
        prices = {"scripted-model": {"input": 3, "output": 15}}
        served = parts.enter_context(behind_otlp(folder, state_dir=folder, **BOTH_TOKENS, prices=prices))
        jobs = {"agent": [f"127.0.0.1:{exporter.port}"], "fleet": [fleet.metrics], "oncall": [served.address]}
        ask = parts.enter_context(prometheus(folder, jobs, address, token=SENDERS_TOKEN))

        def traffic():
            while not stop.wait(1):
                traces = [*history(30, tokens=1_000), failed_run("fix"), loop(6)]
                post(fleet.http, [span for trace in traces for span in trace.spans])

        sender = threading.Thread(target=traffic)
        sender.start()
        parts.callback(sender.join)
        parts.callback(stop.set)
        until(lambda: len(ask("spinwatch_build_info")) == 3)
        yield SimpleNamespace(host=host, served=served, ask=ask, hook=hook)


def runaway(name, tool="search"):
    trace = Trace(name)
    for _ in range(20):
        trace.call(tool, "refunds", "No article matches.", tokens=20_000)
    return trace


def notifications(stack, task_type):
    """For each page about a task type, the status of each of its runs."""
    bodies = [json.loads(body) for _, where, _, body in list(stack.hook.requests) if where == "/page"]
    ours = [body for body in bodies if body["commonLabels"].get("task_type") == task_type]
    return [{alert["labels"]["run"]: alert["status"] for alert in body["alerts"]} for body in ours]


def with_variables(query, rate_interval):
    values = {"$job": ".*", "$service": ".*", "$task_type": ".*", "$__rate_interval": rate_interval, "$__range": "1h"}
    return re.sub(r"\$[a-z_]+", lambda match: values[match[0]], query)


def notified(stack, path, task_type):
    bodies = (json.loads(body) for _, where, _, body in list(stack.hook.requests) if where == path)
    return [alert for body in bodies for alert in body["alerts"] if alert["labels"].get("task_type") == task_type]


def test_the_first_loop_of_a_process_leaves_a_ticket_though_it_fits_between_two_scrapes(stack):
    trace = loop(16, "short & cheap")
    stack.host.play(trace)
    (ticket,) = until(lambda: notified(stack, "/ticket", "short & cheap"))
    assert (ticket["labels"]["alertname"], ticket["labels"]["service"]) == ("SpinwatchLoopSeen", "shop")
    assert ticket["annotations"]["dashboard_url"].endswith("var-task_type=short+%26+cheap")
    assert not notifications(stack, "short & cheap")
    examples = stack.ask('spinwatch_findings_total{task_type="short & cheap"}', "query_exemplars")
    assert {int(each["labels"]["trace_id"], 16) for series in examples for each in series["exemplars"]} == {
        trace.trace_id
    }


def test_a_guarded_agent_in_another_process_runs_away_and_the_link_in_its_page_stops_it(stack, tmp_path):
    otlp = f"http://{stack.served.receiver.http}"
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": otlp,
        "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{SENDERS_TOKEN}",
        "OTEL_RESOURCE_ATTRIBUTES": "service.name=shop,service.instance.id=worker-7,spinwatch.task.type=support",
        "SPINWATCH_GUARD_RECEIVERS": otlp,
        "SPINWATCH_GUARD_TIMEOUT_SECONDS": "30",
        "SPINWATCH_SERVER_TOKEN": SENDERS_TOKEN,
    }
    log = tmp_path / "log"
    with (
        chromium() as browser,
        tab(browser) as page,
        running(sys.executable, "-c", RUNAWAY, log=log, **variables) as agent,
    ):
        alert = until(lambda: notified(stack, "/page", "support"))[0]
        trace_id = alert["labels"]["trace_id"]
        assert alert["annotations"]["summary"] == "A run of support is stuck: repetition of search."
        assert re.match(rf"Run {trace_id} of shop has spent \S+ tokens \(\$\d", alert["annotations"]["description"])
        page.goto(alert["annotations"]["run_url"])
        sign_in(page, TOKEN)
        assert all(part in page.inner_text("main") for part in (trace_id, "worker-7", "has a guard in another process"))
        page.click("#stop")
        page.click("#stop-now")
        page.wait_for_selector("text=The guard picked up the stop")
        assert agent.wait(60) == 0
        page.wait_for_selector("#state >> text=finished, stopped")
        assert "chat-42" in page.inner_text("main")
    handoff = json.loads(log.read_text())
    assert (handoff["trace_id"], handoff["reason"]) == (trace_id, "requested")
    assert handoff["explanation"] == "Ana asked for a stop"
    until(lambda: notifications(stack, "support")[-1] == {trace_id: "resolved"})
    assert [event["trace_id"] for event in stack.served.events("stop.requested")] == [trace_id]


def test_runs_with_one_fingerprint_are_one_notification_each_new_run_sends_it_again_and_a_mark_resolves_one(stack):
    first, second, late = (runaway("billing") for _ in range(3))
    other = runaway("billing", tool="fetch")
    for trace in (first, second, late, other):
        names = {"spinwatch.task.type": "billing"}
        trace.steps = [replace(step, attributes=step.attributes | names) for step in trace.steps]

    def was_sent(firing, resolved=()):
        expected = dict.fromkeys(map(id_of, firing), "firing") | dict.fromkeys(map(id_of, resolved), "resolved")
        return until(lambda: expected in notifications(stack, "billing"))

    stack.served.play(first, second, other, leave_open=True)
    assert was_sent([first, second])
    assert was_sent([other])
    stack.served.play(late, leave_open=True)
    assert was_sent([first, second, late])
    stack.served.act(id_of(first), "acknowledge")
    assert was_sent([second, late], resolved=[first])


def test_a_fleet_with_its_usual_warnings_raises_no_alert(stack):
    until(lambda: stack.ask('sum(job_task_type:spinwatch_runs_flagged:increase1h{job="fleet"}) > 10'))
    assert not stack.ask('ALERTS{job="fleet"}')


def test_every_panels_query_returns_data(stack):
    stack.host.play(loop(), healthy())
    stack.host.play(runaway("panels"), leave_open=True)
    assert len(TARGETS) > 30

    def has_data(query):
        if "guard_outcomes" in query:  # a share needs a count that grows after its first scrape
            guarded = loop()
            for rung in ("nudge", "block"):
                guarded.add("spinwatch.ruling", {"spinwatch.ruling.rung": rung})
            stack.host.play(guarded)
        return [each for each in stack.ask(query) if each["value"][1] != "NaN"]

    for target in TARGETS:
        until(partial(has_data, with_variables(target["expr"], rate_interval="20s")))


@pytest.mark.parametrize("scrape_seconds", [15, 60])
def test_every_graph_of_a_rate_has_data_at_either_scrape_interval(scrape_seconds, tmp_path):
    """On a data source with no scrape interval set, and at a moment just before the next scrape."""
    rates = [target for target in TARGETS if "$__rate_interval" in target["expr"]]
    names = {name for target in rates for name in re.findall(r"spinwatch_\w+", target["expr"])}
    labels = 'job="agents",task_type="support"'
    series = [f'{name}{{{labels},le="{bound}"}}' for name in names for bound in ("1", "+Inf")]
    checks = []
    for target in rates:
        # Grafana's rule. Its step is at least the query's minimum, which also stands for the scrape interval.
        minimum = {None: 15, "1m": 60}[target.get("interval")]
        query = with_variables(target["expr"], rate_interval=f"{4 * minimum}s")
        checks.append({"expr": f"absent({query})", "eval_time": "599s", "exp_samples": []})
    inputs = [{"series": each, "values": "0+10x60"} for each in series]
    test = {"interval": f"{scrape_seconds}s", "input_series": inputs, "promql_expr_test": checks}
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"tests": [test]}))
    done = run(program("promtool"), "test", "rules", tmp_path / "test.yml")
    assert len(checks) >= 15
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_metric_that_a_rule_names_exists(stack):
    stack.host.play(runaway("rules"), leave_open=True)
    for name in set(re.findall(r"(?<![:\w])spinwatch_\w+", (ROOT / "rules" / "spinwatch.rules.yml").read_text())):
        assert until(lambda name=name: stack.ask(name)), name
