"""The live view on either of its ports, behind one interface."""

import http.client
import json
from contextlib import contextmanager

from opentelemetry.sdk.resources import Resource
from prometheus_client.parser import text_string_to_metric_families

from spinwatch import Settings
from spinwatch.model.spans import trace_hex
from spinwatch.runtime import exporters
from spinwatch_exporters.prometheus import PrometheusExporter
from tests.support.judging import Host
from tests.support.programs import until
from tests.support.receiver import Receiver, post

TOKEN = "right"
SENDERS_TOKEN = "agents"
BOTH_TOKENS = {"server": {"token": SENDERS_TOKEN}, "view": {"token": TOKEN}}
PAGE = {"Accept": "text/html"}


def id_of(trace):
    return trace_hex(trace.trace_id)


class Served:
    """`play` gives it runs, and returns once they have been judged."""

    def __init__(self, address, token, play, events):
        self.address = address
        self.url = f"http://{address}"
        self.play = play
        self._events = events
        self._credentials = {"Authorization": f"Bearer {token}"} if token else {}

    def request(self, path, body=None, headers=None, *, anonymous=False):
        """A response's status, headers and text. Redirects are not followed."""
        connection = http.client.HTTPConnection(self.address, timeout=60)
        headers = ({} if anonymous else self._credentials) | (headers or {})
        connection.request("GET" if body is None else "POST", path, body, headers)
        with connection.getresponse() as response:
            return response.status, response.headers, response.read().decode()

    def json(self, path):
        status, _, text = self.request(path)
        assert status == 200, text
        return json.loads(text)

    def page(self, path):
        return self.request(path, headers=PAGE)[2]

    def session(self, token, headers=None):
        """The headers that Ana's browser sends once she has signed in."""
        headers = {"Origin": self.url, "Content-Type": "application/x-www-form-urlencoded", **(headers or {})}
        answer = self.request("/sign-in", f"name=Ana&token={token}", headers, anonymous=True)
        return headers | {"Cookie": answer[1]["Set-Cookie"].partition(";")[0]}

    def act(self, run, kind, headers=None, *, anonymous=False, **fields):
        """The status and the answer."""
        body = json.dumps({"by": "Ana", **fields})
        status, _, text = self.request(f"/api/runs/{run}/{kind}", body, headers, anonymous=anonymous)
        return status, json.loads(text)

    def series(self, name):
        families = text_string_to_metric_families(self.request("/metrics")[2])
        return [each for family in families for each in family.samples if each.name == f"spinwatch_{name}"]

    def paging(self):
        return {each.labels["run"] for each in self.series("runaway_wasted_tokens")}

    def events(self, suffix):
        return [event for event in self._events() if event["event"].endswith(suffix)]


@contextmanager
def in_process(folder=None, **tables):
    """A host with the processor. Its `host` is there for guards."""
    exporter = PrometheusExporter(address="127.0.0.1:0")
    journal = (
        exporters.load(["journal"], Settings(**tables).checked()) if {"state_dir", "store"} & tables.keys() else []
    )
    with Host(exporter, *journal, **tables) as host:
        host._tracer.resource = Resource({"service.name": "shop", "service.instance.id": "worker-7"})

        def play(*traces, leave_open=False):
            host.play(*traces, leave_open=leave_open)
            assert host.processor.force_flush()

        served = Served(f"127.0.0.1:{exporter.port}", _token(tables), play, lambda: [e.to_dict() for e in host.events])
        served.host = host
        play()
        yield served


@contextmanager
def behind_otlp(folder, **tables):
    """`spinwatch serve`. Of finished runs that it is given, the last must be one that its history keeps."""
    variables = {"server_reorder_seconds": 0, "gate_settle_seconds": 0}
    for table, values in tables.items():
        if table in ("state_dir", "store"):
            variables[table] = values
        elif table == "prices":
            variables[table] = json.dumps(values)
        else:
            variables |= {f"{table}_{name}": _as_variable(value) for name, value in values.items()}
    with Receiver(folder / "receiver", **variables) as receiver:

        def play(*traces, leave_open=False):
            spans = [span for trace in traces for span in (trace.steps if leave_open else trace.spans)]
            assert post(receiver.http, spans, Authorization=f"Bearer {variables.get('server_token')}") == 200
            if not leave_open:
                until(lambda: served.json(f"/api/runs?q={id_of(traces[-1])}")["history"])

        served = Served(receiver.metrics, _token(tables), play, lambda: receiver.events)
        served.receiver = receiver
        yield served


def _as_variable(value):
    return ",".join(value) if isinstance(value, list) else value


def _token(tables):
    return tables.get("view", {}).get("token") or tables.get("server", {}).get("token")


PORTS = [in_process, behind_otlp]
