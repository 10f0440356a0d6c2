"""Finding runs, on the processor's port and on the receiver's."""

import json
import socket

import pytest
from msgspec.structs import replace

from spinwatch.model.spans import span_hex
from spinwatch.settings import split_address
from tests.support.live_view import BOTH_TOKENS, PAGE, PORTS, behind_otlp, id_of, in_process
from tests.support.traces import Trace, healthy, loop

PRICES = {"gpt-4o": {"input": 10, "output": 30}}


def stuck(name, tool, tokens, conversation):
    trace = Trace(name)
    for _ in range(8):
        trace.call(tool, {"query": "refund policy"}, "No article matches.", tokens=tokens)
    names = {"spinwatch.task.type": name, "gen_ai.conversation.id": conversation}
    resource = {"service.name": "shop", "service.instance.id": "worker-7"}
    trace.steps = [replace(step, attributes=step.attributes | names, resource=resource) for step in trace.steps]
    return trace


def ids(rows):
    return [row["id"] for row in rows]


@pytest.fixture(scope="module", params=[(port, stored) for port in PORTS for stored in (True, False)])
def fleet(request, tmp_path_factory):
    """Five runs that are looping and five that did, each dearer than the one before."""
    port, stored = request.param
    folder = tmp_path_factory.mktemp("fleet")
    with port(folder, prices=PRICES, **({"state_dir": str(folder)} if stored else {})) as served:
        runs = [
            stuck(f"Task{number % 2}", f"tool{number % 3}", 100 * number, f"chat-{number}") for number in range(1, 11)
        ]
        served.stored = stored
        served.looping = runs[:5]
        served.over = runs[5:]
        served.quiet = healthy()
        served.play(*served.looping, leave_open=True)
        served.play(served.quiet, *served.over)
        yield served


def test_looping_runs_come_by_waste_and_the_history_holds_flagged_runs(fleet):
    listing = fleet.json("/api/runs")
    assert ids(listing["looping"]) == [id_of(trace) for trace in reversed(fleet.looping)]
    assert set(ids(listing["history"])) == set(map(id_of, fleet.over))
    assert (listing["looping_count"], listing["warnings"]) == (5, [])


@pytest.mark.parametrize(
    ("search", "numbers"),
    [("task1", [9, 7, 5, 3, 1]), ("TOOL0", [9, 6, 3]), ("chat-2", [2]), ("chat-10", [10]), ("nothing", [])],
)
def test_one_search_finds_task_types_tools_and_conversations_in_both_lists(fleet, search, numbers):
    listing = fleet.json(f"/api/runs?q={search}&sort=tokens")
    assert [row["tokens"] // 800 for row in (*listing["history"], *listing["looping"])] == numbers


def test_any_run_is_found_by_its_trace_id(fleet):
    for trace in (fleet.looping[0], fleet.over[0], fleet.quiet):
        listing = fleet.json(f"/api/runs?q=%20{id_of(trace).upper()}")
        assert ids([*listing["looping"], *listing["others"], *listing["history"]]) == [id_of(trace)]


@pytest.mark.parametrize("descending", [True, False])
def test_pages_hold_each_run_once_and_in_order(fleet, descending):
    for name, start, traces in (("looping", "skip", fleet.looping), ("history", "after", fleet.over)):
        path = f"/api/runs?sort=wasted&descending={descending}&limit=2"
        pages = [fleet.json(path)]
        while place := pages[-1][f"next_{start}"]:
            pages.append(fleet.json(f"{path}&{start}={place}"))
        assert [len(page[name]) for page in pages] == [2, 2, 1]
        assert [run for page in pages for run in ids(page[name])] == list(map(id_of, traces))[
            :: -1 if descending else 1
        ]


def test_a_run_has_its_owner_its_dollars_and_its_timeline_whether_open_or_over(fleet):
    for trace, number, state in ((fleet.looping[0], 1, "open"), (fleet.over[0], 6, "finished")):
        run = fleet.json(f"/api/runs/{id_of(trace)}")
        assert (run["state"], run["instance"], run["conversation"]) == (state, "worker-7", f"chat-{number}")
        assert run["usd"] == pytest.approx(800 * number * 10 / 1e6)
        assert [bool(step["repeat_weight"]) for step in run["timeline"] if step["tool"]] == [False, *[True] * 7]
        assert (run["gate"] is None) == (state == "open")
        page = fleet.page(f"/runs/{id_of(trace)}")
        assert all(part in page for part in ("worker-7", f"chat-{number}", "<polyline", run["summary"]))


def test_the_json_of_looping_runs_names_the_conversation_and_the_instance(fleet):
    answer = fleet.json("/runs")
    first = answer["runs"][0]
    assert (answer["looping"], first["trace_id"]) == (5, id_of(fleet.looping[-1]))
    assert (first["conversation"], first["instance"], first["wasted_usd"]) == ("chat-5", "worker-7", 0.035)


def test_the_list_says_when_nothing_is_stored(fleet):
    assert ("With no state folder" in fleet.page("/")) != fleet.stored
    assert (id_of(fleet.quiet) in ids(fleet.json("/api/runs?only=all")["history"])) == fleet.stored


def test_a_scraper_still_gets_the_metrics_at_the_root(fleet):
    assert "spinwatch_build_info" in fleet.request("/", headers={"Accept": "text/plain;version=0.0.4"})[2]
    assert "Looping now" in fleet.request("/")[2]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/api/runs?sort=name", 400, "sort"),
        ("/api/runs?limit=100000", 400, "limit"),
        ("/api/runs?skip=-1", 400, "skip"),
        (f"/api/runs?q={'x' * 1_001}", 400, "length"),
        (f"/api/runs/{'f' * 32}", 404, "not known here"),
        ("/api/runs/nonsense", 404, "nothing at this address"),
        (f"/api/runs/{'f' * 32}/stop", 405, "only POST"),
    ],
)
def test_a_bad_request_is_told_the_cause(fleet, path, status, cause):
    answer = fleet.request(path)
    assert (answer[0], cause in json.loads(answer[2])["error"]) == (status, True)
    assert cause in fleet.request(path, headers=PAGE)[2].lower().replace("post", "POST")


def test_each_job_of_a_trace_has_a_page_of_its_own():
    trace = Trace("batch")
    trace._root = {}
    for name in ("first", "second"):
        with trace.inside(name, {"gen_ai.operation.name": "invoke_agent", "spinwatch.task.type": name}):
            for _ in range(8):
                trace.call("search", name, "No article matches.")
    with in_process() as served:
        served.play(trace)
        for job in (span for span in trace.steps if span.name in ("first", "second")):
            assert served.json(f"/api/runs/{id_of(trace)}-{span_hex(job.span_id)}")["task_type"] == job.name
        assert len(served.json(f"/api/runs?q={id_of(trace)}")["history"]) == 2


def test_a_run_that_is_over_is_found_again_after_a_restart(tmp_path):
    trace = loop()
    with behind_otlp(tmp_path, state_dir=tmp_path) as served:
        served.play(trace)
        before = served.json(f"/api/runs/{id_of(trace)}")
    with behind_otlp(tmp_path, state_dir=tmp_path) as served:
        assert served.json(f"/api/runs/{id_of(trace)}") == before


def test_a_damaged_journal_hides_no_looping_run_and_is_named(tmp_path):
    (tmp_path / "journal.sqlite3").write_bytes(b"not a database" * 999)
    trace = loop(20)
    with in_process(state_dir=str(tmp_path), **BOTH_TOKENS) as served:
        served.host.play(trace, leave_open=True)
        served.host.processor.force_flush(1_000)
        listing = served.json("/api/runs")
        status, answer = served.act(id_of(trace), "acknowledge")
        assert (status, answer["stored"], served.paging()) == (200, False, set())
    assert ids(listing["looping"]) == [id_of(trace)]
    assert "journal.sqlite3" in listing["warnings"][0]


def test_an_empty_list_says_when_that_proves_nothing():
    blind = Trace()
    for _ in range(9):
        blind.tool("search")
    with in_process() as served:
        assert "No step of an agent" in served.page("/")
        served.play(blind)
        assert "Loops may go unnoticed (no_content" in served.page("/")


def test_a_setting_gives_the_link_to_the_trace():
    trace = loop()
    with in_process(view={"trace_url": "https://traces.example/t/{trace_id}?a=1&b=2"}) as served:
        served.play(trace)
        assert f'href="https://traces.example/t/{id_of(trace)}?a=1&amp;b=2"' in served.page(f"/runs/{id_of(trace)}")


@pytest.mark.parametrize("port", PORTS)
@pytest.mark.parametrize("capture", [True, False])
def test_content_appears_only_if_it_is_captured_and_then_without_secrets(port, capture, tmp_path):
    runs = [Trace(), Trace()]
    for trace in runs * 8:
        trace.call("search", "refund policy", "Nothing for the key sk-abcdefghijklmnop1234")
    with port(tmp_path, state_dir=str(tmp_path), content={"capture": capture}, **BOTH_TOKENS) as served:
        served.play(runs[0], leave_open=True)
        served.play(runs[1])
        paths = ["/runs", *(f"{prefix}/runs/{id_of(trace)}" for trace in runs for prefix in ("", "/api"))]
        for text in map(served.page, paths):
            assert ("refund policy" in text, "sk-abc" in text) == (capture, False)
        assert not any("refund policy" in served.page(path) for path in ("/", "/api/runs", "/metrics"))


def test_head_gives_a_pages_headers_and_no_body(fleet):
    with socket.create_connection(split_address(fleet.address), timeout=60) as connection:
        connection.sendall(b"HEAD / HTTP/1.0\r\nHost: localhost\r\n\r\n")
        answer = connection.makefile("rb").read()
    assert b" 200 " in answer.splitlines()[0]
    assert answer.endswith(b"\r\n\r\n")
