"""Real Prometheus and Alertmanager, with the shipped rules and routing."""

import json
import re
import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from spinwatch.demo.agent import run
from spinwatch_exporters.prometheus import PrometheusExporter
from tests.support.judging import ROOT, Host
from tests.support.programs import Endpoint, free_address, program, running, until
from tests.support.receiver import Receiver, post, prometheus
from tests.support.traces import failed_run, healthy, history, loop

pytestmark = pytest.mark.integration
VARIABLES = {"$job": ".*", "$task_type": ".*", "$__rate_interval": "20s", "$__range": "1h"}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """An agent with Spinwatch in process, and a healthy fleet that sends to a receiver all the time."""
    folder, address, stop = tmp_path_factory.mktemp("stack"), free_address(), threading.Event()
    with ExitStack() as parts:
        hook = parts.enter_context(Endpoint())
        routing = (ROOT / "rules" / "alertmanager.yml").read_text().replace("http://127.0.0.1:5001", hook.url)
        (folder / "am.yml").write_text(re.sub(r"(group_wait|group_interval): \w+", r"\1: 1s", routing))
        flags = f"--config.file={folder}/am.yml", f"--storage.path={folder}", f"--web.listen-address={address}"
        alertmanager = program("prometheus-alertmanager", "alertmanager")
        parts.enter_context(running(alertmanager, *flags, "--cluster.listen-address=", address=address))
        exporter = PrometheusExporter(address="127.0.0.1:0", linger_seconds=0)
        host, fleet = parts.enter_context(Host(exporter)), parts.enter_context(Receiver(folder / "receiver"))
        jobs = {"agent": [f"127.0.0.1:{exporter.port}"], "fleet": [fleet.metrics]}
        ask = parts.enter_context(prometheus(folder, jobs, address))

        def traffic():
            while not stop.wait(0.2):
                post(
                    fleet.http,
                    [span for trace in [*history(3, tokens=50_000), failed_run("fix")] for span in trace.spans],
                )

        sender = threading.Thread(target=traffic)
        sender.start()
        parts.callback(sender.join)
        parts.callback(stop.set)
        until(lambda: len(ask("spinwatch_build_info")) == 2)
        yield SimpleNamespace(host=host, ask=ask, hook=hook)


def notified(stack, path, status="firing"):
    bodies = (json.loads(body) for _, where, _, body in list(stack.hook.requests) if where == path)
    return [alert for body in bodies for alert in body["alerts"] if alert["status"] == status]


def test_the_first_loop_of_a_process_leaves_a_ticket_though_it_fits_between_two_scrapes(stack):
    trace = loop(16, "short & cheap")
    stack.host.play(trace)
    (ticket,) = until(lambda: notified(stack, "/ticket"))
    assert ticket["labels"]["alertname"] == "SpinwatchLoopSeen"
    assert ticket["annotations"]["dashboard_url"].endswith("var-task_type=short+%26+cheap")
    assert not notified(stack, "/page")
    examples = stack.ask("spinwatch_findings_total", "query_exemplars")
    assert {int(each["labels"]["trace_id"], 16) for series in examples for each in series["exemplars"]} == {
        trace.trace_id
    }


def test_a_looping_agent_pages_while_it_runs_and_the_page_resolves_and_a_healthy_fleet_pages_nobody(stack):
    def search(query):
        return "No article matches. " * 400

    with run(stack.host.provider.get_tracer("agent"), "support", "Help") as agent:
        for _ in range(20):
            agent.use(search, query="refunds")
            time.sleep(0.01)
        (page,) = until(lambda: notified(stack, "/page"))
    assert (page["labels"]["alertname"], page["labels"]["task_type"]) == ("SpinwatchRunawayRun", "support")
    assert re.search(r"spent [\d.]+k tokens.* http://127.0.0.1:\d+/runs", page["annotations"]["description"])
    assert until(lambda: notified(stack, "/page", "resolved"))
    assert float(stack.ask('sum(spinwatch_runs_total{job="fleet"})')[0]["value"][1]) > 20
    assert not stack.ask('ALERTS{job="fleet"}')


def test_every_panels_query_returns_data(stack):
    stack.host.play(loop(), healthy())
    boards = (json.loads(path.read_text()) for path in (ROOT / "grafana" / "dashboards").iterdir())
    queries = [target["expr"] for board in boards for panel in board["panels"] for target in panel["targets"]]
    assert len(queries) > 30
    for query in queries:
        asked = re.sub(r"\$\w+", lambda match: VARIABLES[match[0]], query)
        until(lambda asked=asked: [each for each in stack.ask(asked) if each["value"][1] != "NaN"])


def test_every_metric_that_a_rule_names_exists(stack):
    stack.host.play(loop())
    for name in set(re.findall(r"(?<![:\w])spinwatch_\w+", (ROOT / "rules" / "spinwatch.rules.yml").read_text())):
        assert until(lambda name=name: stack.ask(name)), name
