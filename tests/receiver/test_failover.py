"""Three receivers on one PostgreSQL behind nginx, with Prometheus and Alertmanager, and the shipped files."""

import json
import queue
import re
import sys
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from tests.support.judging import ROOT
from tests.support.live_view import SENDERS_TOKEN, TOKEN, Served
from tests.support.programs import Endpoint, fetch, free_address, json_lines, python, running, spinwatch, until
from tests.support.receiver import JSON, Receiver, alertmanager, nginx, prometheus
from tests.support.stores import Postgres

pytestmark = pytest.mark.integration
STEP_TOKENS = 20_000
# Each step lasts until the model, which is the test, answers. The guard leaves the loop to a person.
AGENT = f"""
import sys, urllib.request, spinwatch
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), schedule_delay_millis=100))
trace.set_tracer_provider(provider)
tracer = provider.get_tracer("agent")
chat = dict([("gen_ai.operation.name", "chat"), ("gen_ai.usage.input_tokens", {STEP_TOKENS})])
search = {{"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}}
search |= {{"gen_ai.tool.call.arguments": '"refunds"', "gen_ai.tool.call.result": "No article matches."}}
with tracer.start_as_current_span("run", attributes={{"gen_ai.operation.name": "invoke_agent"}}):
    with spinwatch.Guard(stop_on=None, max_seconds=200) as guard:
        while not (ruling := guard.check()).stop:
            with tracer.start_as_current_span("chat", attributes=chat):
                urllib.request.urlopen(sys.argv[1], b"{{}}").read()
            tracer.start_span("search", attributes=search).end()
print(ruling.handoff.to_json())
"""


@pytest.fixture
def fleet(tmp_path):
    front = free_address()
    with ExitStack() as parts:
        postgres = parts.enter_context(Postgres())
        store = postgres.new_database()
        hook = parts.enter_context(Endpoint())
        settings = {"store": store, "server_token": SENDERS_TOKEN, "view_token": TOKEN, "view_url": f"http://{front}"}
        settings |= {"server_reorder_seconds": 0.2, "gate_settle_seconds": 0, "webhook_url": f"{hook.url}/events"}
        receivers = [parts.enter_context(Receiver(tmp_path / name, **settings)) for name in "abc"]
        parts.enter_context(nginx(tmp_path, front, receivers))
        alerts = parts.enter_context(alertmanager(tmp_path, hook.url))
        jobs = {"spinwatch": [each.metrics for each in receivers]}
        ask = parts.enter_context(prometheus(tmp_path, jobs, alerts, token=SENDERS_TOKEN))
        yield SimpleNamespace(front=front, postgres=postgres, store=store, receivers=receivers, hook=hook, ask=ask)


def view_at(address):
    return Served(address, TOKEN, None, None)


def posted(fleet, path):
    return [json.loads(body) for _, where, _, body in list(fleet.hook.requests) if where == path]


def pages(fleet):
    """The latest word on each receiver's page, as the pager of the agent's team has it."""
    return {each["labels"]["instance"]: each for body in posted(fleet, "/checkout/page") for each in body["alerts"]}


def paging(fleet):
    """The wasted tokens of each run that pages, by its receiver."""
    firing = 'spinwatch_runaway_wasted_tokens and on (run, instance) ALERTS{alertname="SpinwatchRunawayRun"}'
    return {each["metric"]["instance"]: int(each["value"][1]) for each in fleet.ask(firing)}


def role_that_only_reads(fleet):
    """The store's URL for the role that the docs give to agents."""
    grants = re.search(r"```sql\n(.*?)```", (ROOT / "docs" / "fleet.md").read_text("utf-8"), re.S)[1]
    fleet.postgres.execute(grants, fleet.store.rpartition("/")[2])
    return fleet.store.replace("spinwatch@", "agents@")


def test_a_runaway_outlives_its_killed_receiver_is_stopped_and_judged_through_others_and_becomes_a_lesson(
    fleet, tmp_path
):
    answers = queue.Queue()

    def take_steps(number):
        for _ in range(number):
            answers.put((200, b""))

    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{fleet.front}",
        # The guard's checks lack the second header, so they need not reach the receiver that has the spans.
        "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{SENDERS_TOKEN},x-spinwatch-sender=pod-7",
        "OTEL_RESOURCE_ATTRIBUTES": "service.name=checkout,spinwatch.task.type=support",
        "SPINWATCH_GUARD_RECEIVERS": f"http://{fleet.front}",
        "SPINWATCH_GUARD_TIMEOUT_SECONDS": "30",
        "SPINWATCH_SERVER_TOKEN": SENDERS_TOKEN,
    }
    log = tmp_path / "agent.log"
    with (
        Endpoint(lambda *_: answers.get()) as model,
        running(sys.executable, "-c", AGENT, model.url, log=log, **variables) as agent,
    ):
        take_steps(20)
        until(lambda: list(paging(fleet).values()) == [19 * STEP_TOKENS])
        (page,) = until(lambda: pages(fleet)).values()
        run = page["labels"]["run"]
        (killed,) = [each for each in fleet.receivers if each.metrics == page["labels"]["instance"]]
        others = [each for each in fleet.receivers if each is not killed]
        until(lambda: view_at(others[0].metrics).json(f"/api/runs/{run}")["tokens"] == 20 * STEP_TOKENS)

        killed.process.kill()
        killed.process.wait()
        assert page["annotations"]["run_url"] == f"http://{fleet.front}/runs/{run}"
        assert all("same result" in view_at(fleet.front).page(f"/runs/{run}") for _ in fleet.receivers)
        take_steps(2)
        until(lambda: list(paging(fleet).values()) == [21 * STEP_TOKENS])
        (heir,) = [each for each in others if each.metrics in paging(fleet)]
        (bystander,) = [each for each in others if each is not heir]
        until(lambda: [name for name, each in pages(fleet).items() if each["status"] == "firing"] == [heir.metrics])

        assert view_at(bystander.metrics).act(run, "stop")[0] == 200
        until(lambda: not paging(fleet) or take_steps(answers.empty()))
        until(lambda: agent.poll() is not None or take_steps(answers.empty()))
    assert (agent.returncode, json.loads(log.read_text())["explanation"]) == (0, "Ana asked for a stop")
    until(lambda: {each["status"] for each in pages(fleet).values()} == {"resolved"})
    shown = view_at(fleet.front).json(f"/api/runs/{run}")
    assert shown["tokens"] == len(model.requests) * STEP_TOKENS

    def command(*arguments, **variables):
        done = spinwatch(*arguments, cwd=tmp_path, **variables)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def reflections(*arguments):
        return command("reflections", *arguments, "--store", fleet.store)

    until(lambda: [each["trace_id"] for each in json_lines(reflections("pending", "--json"))] == [run])
    verdict = "verdict", run, "--fail", "--by", "Ann", "--type", "human"
    for address in (heir.http, fleet.front):
        command(*verdict, "--receiver", f"http://{address}", SPINWATCH_VIEW_TOKEN=TOKEN)
    (group,) = json_lines(reflections("groups", "--json"))
    record = json.loads(reflections("start", group["fingerprint"]))
    answers_of_ann = ("hypothesis", "falsifiable_check", "counterfactual", "proposed_change")
    record["reflection"] |= dict.fromkeys(answers_of_ann, "Hand over after two empty searches.")
    (tmp_path / "record.json").write_text(json.dumps(record))
    reflections("save", tmp_path / "record.json")
    reflections("check", "R1", "passed")
    expires = datetime.now(UTC).date() + timedelta(days=90)
    reflections("accept", "R1", "--reviewer", "Bo", "--expires", expires, "--rollback", "revoke R1")
    read = "import spinwatch; print(*(each.proposed_change for each in spinwatch.lessons('checkout/support')))"
    assert python(read, SPINWATCH_STORE=role_that_only_reads(fleet)).stdout == "Hand over after two empty searches.\n"

    def entries():
        return [each for each in posted(fleet, "/events") if each["event"] == "spinwatch.reflection.entry"]

    assert [each["trace_id"] for each in until(entries)] == [run]
    assert fetch(f"http://{fleet.front}/metrics")[0] == 404
    hook = json.dumps({"hook_event_name": "PostToolBatch", "session_id": "unknown"}).encode()
    headers = JSON | {"Authorization": f"Bearer {SENDERS_TOKEN}"}
    assert fetch(f"http://{fleet.front}/hooks/claude-code", hook, headers)[0] == 200
