"""The series of single runs, which pages are made from. The test turns the engine's clock by hand."""

import time

import pytest

from spinwatch import Settings
from spinwatch.runtime.detector import Detector
from spinwatch_exporters.prometheus import PrometheusExporter
from tests.support.live_view import id_of, in_process
from tests.support.traces import Trace, loop


class Fleet:
    def __init__(self, **tables):
        self._exporter = PrometheusExporter()
        self._detector = Detector(Settings(**tables).checked(), [self._exporter])
        self._now = 0.0

    def wait(self, seconds):
        self._now += seconds
        self._detector.advance(self._now)

    def add(self, spans):
        for span in spans:
            self._detector.engine.add(self._detector.pipeline.reader.step(span))

    def go_round(self, trace, times=1, tool="search", tokens=100):
        for _ in range(times):
            trace.call(tool, "refund policy", "No article matches.", tokens=tokens)
            self.add(trace.steps[-2:])
        return trace

    def series(self, name="runaway_wasted_tokens"):
        samples = (each for family in self._exporter.collect() for each in family.samples)
        return [each for each in samples if each.name == f"spinwatch_{name}"]

    def paging(self):
        return {each.labels["trace_id"] for each in self.series()}


def test_a_critical_run_has_series_with_its_tool_its_tokens_and_its_dollars_until_it_ends():
    fleet = Fleet(prices={"gpt-4o": {"input": 10, "output": 30}}, view={"url": "https://oncall.example/"})
    trace = fleet.go_round(Trace(), 8)
    assert not fleet.series()
    fleet.go_round(trace, 12)
    fleet.wait(30)
    fleet.go_round(trace)
    (tokens,) = fleet.series()
    named = {
        "trace_id": id_of(trace),
        "signal": "repetition",
        "subject": "search",
        "view_url": "https://oncall.example",
    }
    assert named.items() <= tokens.labels.items()
    assert tokens.value == 2_000
    assert fleet.series("runaway_wasted_usd")[0].value == pytest.approx(0.02)
    assert fleet.series("runaway_duration_seconds")[0].value == 30
    fleet.add(trace.spans[-1:])
    assert not fleet.series()


def test_its_labels_stay_when_another_signal_joins_so_that_it_pages_once():
    fleet = Fleet(cost={"cap": 10_000})
    trace = fleet.go_round(Trace(), 20)
    (before,) = fleet.series()
    fleet.go_round(trace, tokens=1_000_000)
    assert [each.labels for each in fleet.series()] == [before.labels]


def test_a_run_that_has_stopped_spending_stops_paging_after_one_slow_step_and_a_slow_run_gets_longer():
    fleet = Fleet()
    trace = fleet.go_round(Trace(), 20)
    fleet.wait(240)
    assert fleet.paging()
    fleet.wait(60)
    assert not fleet.paging()
    fleet.go_round(trace)
    fleet.wait(600)
    assert fleet.paging()
    fleet.wait(1)
    assert not fleet.paging()


def test_a_flood_of_one_fingerprint_is_capped_and_hides_no_other():
    fleet = Fleet(prometheus={"max_runaways": 3})
    flood = []
    for _ in range(6):
        flood.append(fleet.go_round(Trace(), 20))
        fleet.wait(1)
    other = fleet.go_round(Trace(), 20, tool="fetch")
    assert fleet.paging() == {id_of(flood[0]), id_of(flood[1]), id_of(other)}
    assert fleet.series("runaways")[0].value == 7


def test_runs_that_are_stuck_alike_share_a_fingerprints_series_for_an_hour(monkeypatch):
    with in_process() as served:
        served.play(loop(), loop(), loop(name="other"))
        series = served.series("fingerprint_timestamp_seconds")
        assert [(each.labels["task_type"], each.labels["subject"]) for each in series] == [
            ("agent", "search"),
            ("other", "search"),
        ]
        later = time.time() + 3_601
        monkeypatch.setattr(time, "time", lambda: later)
        assert not served.series("fingerprint_timestamp_seconds")


def test_a_fingerprint_that_makes_room_is_a_loss_only_if_no_scrape_has_read_it():
    def lost():
        return next(each.value for each in served.series("evictions_total") if each.labels["kind"] == "fingerprint")

    with in_process() as served:
        served.play(*(loop(name=f"first {number}") for number in range(258)))
        assert lost() == 2
        served.play(loop(name="later"))
        assert lost() == 2


def test_a_reloaded_price_holds_for_new_tokens_so_that_the_spend_never_falls():
    def spent():
        (series,) = served.series("spend_usd_total")
        return series.value

    with in_process(prices={"gpt-4o": {"input": 10, "output": 10}}) as served:
        served.play(loop(10))
        before = spent()
        assert served.host.processor.reload(Settings(prices={"gpt-4o": {"input": 1, "output": 1}}))
        assert spent() == before
        served.play(loop(10))
        assert spent() == pytest.approx(1.1 * before)


@pytest.mark.parametrize("component", ["guard", "metrics", "prices", "settings", "view"])
def test_a_faults_series_is_there_at_zero_so_that_the_first_fault_is_an_increase(component):
    assert {each.labels["component"]: each.value for each in Fleet().series("errors_total")}[component] == 0


@pytest.mark.parametrize(("other_model", "partial"), [("gpt-4o", None), ("house-model", "true")])
def test_a_runaways_dollars_are_marked_if_a_model_has_no_price(other_model, partial):
    fleet = Fleet()
    trace = Trace()
    fleet.add([trace.model("I will look.", model=other_model)])
    fleet.go_round(trace, 20)
    (dollars,) = fleet.series("runaway_wasted_usd")
    assert dollars.labels.get("partial") == partial
