import logging

import pytest
from opentelemetry.sdk.trace import TracerProvider

import spinwatch
from spinwatch import Guard, Settings, record_evaluation
from spinwatch.demo.agent import Agent
from spinwatch.settings import Content
from spinwatch.text.redaction import Redactor
from spinwatch_exporters.prometheus import PrometheusExporter
from tests.support import otlp
from tests.support.judging import judge
from tests.support.programs import Endpoint
from tests.support.programs import spinwatch as command
from tests.support.traces import Trace, loop

PLANTED = "tangerine"


def test_with_default_settings_no_content_leaves_or_is_stored(tmp_path, caplog):
    def search(query):
        return f"Error: no {PLANTED} here"

    caplog.set_level(logging.DEBUG)
    provider, metrics = TracerProvider(shutdown_on_exit=False), PrometheusExporter()
    with Endpoint() as hook:
        places = {
            "jsonl": {"path": str(tmp_path / "events")},
            "webhook": {"url": hook.url},
            "otlp": {"endpoint": hook.url},
        }
        spinwatch.install(provider, settings=Settings(state_dir=str(tmp_path), **places), exporters=[metrics])
        with Guard(tracer_provider=provider) as guard:
            agent = Agent(provider.get_tracer("app"), f"Find the {PLANTED}")
            for _ in range(8):
                agent.use(search, query=PLANTED)
                agent.say(f"The {PLANTED} is still missing, so I will look again.")
                record_evaluation("review", score=0.1, pass_mark=1, explanation=PLANTED, evaluator_type="human")
            assert PLANTED in guard.check(account=PLANTED).handoff.to_json()
        with provider.get_tracer("app").start_as_current_span("clean run"):
            Agent(provider.get_tracer("app"), f"Name the {PLANTED}").say(f"It is a {PLANTED}.")
        provider.force_flush()
        scrape = metrics.render("application/openmetrics-text")[0]
        provider.shutdown()
    stored = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert "journal.sqlite3" in stored
    assert all(name in stored["events"] for name in (b"repetition", b"verifier", b"reflection.entry", b"handoff"))
    everything = [*stored.values(), *(body for *_, body in hook.requests), scrape, caplog.text.encode()]
    assert PLANTED.encode() not in b"".join(everything)


def test_scans_json_and_events_hold_no_content(tmp_path):
    trace = Trace()
    for _ in range(8):
        trace.call("search", {"query": PLANTED}, f"No {PLANTED}", user=PLANTED, error=PLANTED)
        trace.score(label="fail", why=PLANTED, by="human", who=f"{PLANTED}@example.com")
    done = command("scan", otlp.write(tmp_path / "t", trace), "--json", "--events", tmp_path / "events")
    assert "admitted" in done.stdout
    assert PLANTED not in done.stdout + done.stderr + (tmp_path / "events").read_text()


def test_no_output_of_scan_holds_a_secret_even_where_an_incident_quotes_it(tmp_path):
    traces = [Trace(), Trace()]
    for trace in traces * 8:
        # An incident leaves out what the result echoes of the arguments, which here is the secret's label.
        trace.call("vault", {"field": "password", "pin": PLANTED}, f"Cannot use password={PLANTED}s, it was revoked")
    page, events = tmp_path / "page", tmp_path / "events"
    given = "scan", otlp.write(tmp_path / "t", *traces), "--html", page, "--events", events
    printed = [command(*given, *flags, SPINWATCH_CONTENT_CAPTURE="true").stdout for flags in ([], ["--json"])]
    assert "2 runs of agent repeat vault" in printed[0]
    for output in (*printed, page.read_text(), events.read_text()):
        assert ("it was revoked" in output, PLANTED in output) == (True, False)


@pytest.mark.parametrize(
    "form",
    [
        "sk-proj-{}0123456789",
        "ghp_{}0123456789",
        "Authorization: Bearer {}0123456789",
        '{{"password": "two {} words"}}',
        '"{{\\"api_key\\": \\"{}\\"}}"',
        "postgres://admin:{}@db/orders",
        "{}@example.org",
        "{}é@example.org",
        "Authorization: Token {}",
        "Cookie: a=1; session={}",
        "key:\\nsk-{}0123456789",
        "mysql --password {}",
        "-----BEGIN RSA PRIVATE KEY-----\n{}",
        "eyJhbGciOiJIUzI1NiJ9.{}.abc",
    ],
)
@pytest.mark.parametrize("position", [0, 470, 495])
def test_opted_in_content_is_bounded_and_redacted_even_at_the_cut(form, position):
    shown = Redactor(Content())(f"{'.' * position} {form.format(PLANTED)} {'and more ' * 200}")
    assert len(shown) <= 500
    assert PLANTED[:4] not in shown


def test_users_add_their_own_patterns():
    (event, _) = judge(loop(), content={"capture": True, "redact": [r"refund \w+"]}).events
    assert event.data["content"]["arguments"] == '{"query": "[redacted]"}'
