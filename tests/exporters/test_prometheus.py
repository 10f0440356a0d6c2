import json
import socket
import sys
from types import ModuleType

import pytest
from prometheus_client import CollectorRegistry, Gauge

from spinwatch import Settings
from spinwatch.runtime.detector import Detector
from spinwatch_exporters.prometheus import PrometheusExporter
from tests.support.judging import Host
from tests.support.programs import fetch, program, run, total
from tests.support.traces import Trace, failed_run, healthy, history, loop


def scrape(*traces, leave_open=False, exporter=None, accept="", **settings):
    exporter = exporter or PrometheusExporter()
    with Host(exporter, **settings) as host:
        host.play(*traces, leave_open=leave_open)
        host.processor.force_flush()
        return exporter.render(accept)[0]


def test_metrics_go_into_the_users_registry_once():
    registry = CollectorRegistry(auto_describe=True)
    for _ in range(2):
        scrape(loop(name="support"), exporter=PrometheusExporter(registry))
    labels = {"signal": "repetition", "severity": "warning", "service": "shop", "task_type": "support"}
    assert registry.get_sample_value("spinwatch_findings_total", labels) == 1
    assert [family.name for family in registry.collect()].count("spinwatch_findings") == 1


def test_the_fleet_is_counted():
    body = scrape(*history(), loop(16), failed_run())
    assert total(body, "spinwatch_runs_total") == 22
    assert total(body, "spinwatch_tokens_total") == 21_700
    assert total(body, "spinwatch_wasted_tokens_total") == 1_500
    assert total(body, "spinwatch_run_cost_ratio_count") == 2
    assert total(body, "spinwatch_baseline_ready") == 1
    assert total(body, "spinwatch_gate_decisions_total", reason="admitted") == 1
    assert total(body, "spinwatch_unconfirmed_failures_total") == 1
    assert total(body, "spinwatch_runs_looping") == 0


@pytest.mark.parametrize(("linger", "waste"), [(180, 1_500), (0, 0)])
def test_an_ended_runaways_waste_stays_visible_for_a_while(linger, waste):
    body = scrape(loop(16), exporter=PrometheusExporter(linger_seconds=linger))
    assert total(body, "spinwatch_critical_run_wasted_tokens") == waste


def test_exemplars_carry_the_trace_id():
    trace = loop()
    assert f'# {{trace_id="{trace.trace_id:032x}"}}'.encode() in scrape(trace, accept="application/openmetrics-text")


def test_task_types_beyond_the_cap_fold_into_one_label():
    body = scrape(*(healthy(1, f"type-{number}") for number in range(10)), limits={"max_task_types": 3})
    assert total(body, "spinwatch_runs_total", task_type="__other__") == 7
    assert b"type-3" not in body


def series_of(*traces, **settings):
    """As a receiver has them, where each trace names its own service."""
    exporter = PrometheusExporter()
    detector = Detector(Settings(**settings).checked(), [exporter])
    for span in (span for trace in traces for span in trace.spans):
        detector.engine.add(detector.pipeline.reader.step(span))
    detector.engine.close("shutdown")
    return exporter.render()[0]


def of_service(service, task_type="support", calls=1, result="No article matches."):
    trace = Trace(task_type, service=service, attributes={"spinwatch.task.type": task_type})
    for _ in range(calls):
        trace.model(tokens=100, **{"spinwatch.task.type": task_type})
        trace.tool("search", "refunds", result)
    return trace


def test_services_with_one_task_type_are_counted_apart():
    body = series_of(of_service("shop", calls=16), of_service("notes", result=None))
    for name, shop, notes in [("tokens", 1_600, 100), ("findings", 2, 0), ("runs", 1, 1), ("blind_spots", 0, 1)]:
        counts = [total(body, f"spinwatch_{name}_total", service=service) for service in ("shop", "notes", "")]
        assert counts == [shop, notes, 0], name


def test_services_beyond_the_cap_fold_into_one_label_and_task_types_keep_their_names():
    flood = (of_service(f"pod-{number}") for number in range(30))
    body = series_of(*flood, of_service("late", "billing"), limits={"max_task_types": 2})
    assert total(body, "spinwatch_runs_total", task_type="support") == 30
    assert total(body, "spinwatch_runs_total", service="__other__", task_type="support") == 20
    assert total(body, "spinwatch_runs_total", service="__other__", task_type="billing") == 1


def test_a_known_model_has_a_price_and_an_unknown_one_has_none():
    trace = Trace()
    trace.model(tokens=1_000_000, model="gpt-4o")
    trace.model(tokens=1_000_000, model="house-model")
    body = scrape(trace)
    assert total(body, "spinwatch_spend_usd_total", model="gpt-4o") == pytest.approx(2.5)
    assert b"house-model" not in body
    assert total(body, "spinwatch_unpriced_tokens_total") == 1_000_000


def test_one_model_from_two_providers_is_one_series_of_spend():
    trace = Trace()
    for provider in ("openai", "langchain"):
        trace.model(tokens=1_000_000, **{"gen_ai.provider.name": provider})
    body = scrape(trace)
    assert body.count(b"spinwatch_spend_usd_total{") == 1
    assert total(body, "spinwatch_spend_usd_total", model="gpt-4o") == pytest.approx(5)


def test_a_broken_price_package_costs_only_the_prices(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "genai_prices", ModuleType("genai_prices"))
    trace, exporter = loop(), PrometheusExporter()
    trace.model(model="never-priced-before")
    scrape(trace, exporter=exporter)
    body = exporter.render()[0]
    assert b"never-priced-before" not in body
    assert total(body, "spinwatch_findings_total") == 1
    assert total(body, "spinwatch_errors_total", component="prices") > 0
    assert caplog.text.count("prices failed") == 1


def test_a_fault_during_a_scrape_leaves_the_hosts_own_metrics(caplog):
    registry = CollectorRegistry()
    exporter = PrometheusExporter(registry)
    Gauge("shop_orders", "Orders.", registry=registry).set(7)
    exporter.watch(lambda: 1 / 0)
    assert [total(exporter.render()[0], "shop_orders") for _ in range(2)] == [7, 7]
    assert caplog.text.count("metrics failed") == 1
    assert total(scrape(healthy(), exporter=exporter), "spinwatch_errors_total", component="metrics") == 2


def test_names_and_odd_labels_pass_promtool():
    body = scrape(loop(name='a"b\\c\n\x1b[31m\ud800'), *history(), leave_open=True)
    done = run(program("promtool"), "check", "metrics", stdin=body)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_port_lists_looping_runs_and_never_their_content():
    exporter, trace = PrometheusExporter(address="127.0.0.1:0"), loop()
    with Host(exporter, content={"capture": True}) as host:
        host.play(trace, leave_open=True)
        assert "content" in host.events[0].data
        body = fetch(f"http://127.0.0.1:{exporter.port}/runs")[2]
    assert [int(each["trace_id"], 16) for each in json.loads(body)["runs"]] == [trace.trace_id]
    assert b"refund policy" not in body


def test_a_taken_port_is_a_log_line_and_detection_goes_on(caplog):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        exporter = PrometheusExporter(address=f"127.0.0.1:{taken.getsockname()[1]}")
    assert "SPINWATCH_PROMETHEUS_ADDRESS" in caplog.text
    assert total(scrape(loop(), exporter=exporter), "spinwatch_findings_total") == 1
