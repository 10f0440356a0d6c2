"""Names appear everywhere with no opt-in, so none may carry a secret, an address or a sentence."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spinwatch import Settings
from spinwatch.model.steps import Evaluation
from spinwatch.model.verdicts import LateVerdict
from spinwatch.storage.late_verdicts import give_verdicts
from spinwatch.text.names import NameCleaner
from tests.support.judging import judge
from tests.support.live_view import id_of, in_process
from tests.support.stores import Place
from tests.support.traces import Trace, loop, text_of

PLANTED = "tangerine"
DIRTY = [
    f"{PLANTED}@example.org",
    f"sync db_password={PLANTED}",
    f"postgres://app:{PLANTED}@db",
    f"please send my {PLANTED} order to the new address",
]
clean = NameCleaner(Settings())


def run_with(name):
    """A loop in which every name is this one."""
    keys = ("gen_ai.conversation.id", "spinwatch.scope", "gen_ai.agent.name")
    trace = Trace(name, service=name, attributes=dict.fromkeys(keys, name))
    for _ in range(8):
        trace.model(model=name)
        trace.tool(name, {"query": "refund"}, "No such article.")
    hosted = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, "gen_ai.request.model": name}
    trace.add("invoke_agent", hosted)
    for number in range(8):
        call = {"type": "server_tool_use", "id": f"s{number}", "name": name, "input": {"query": "refund"}}
        result = {"type": "web_search_tool_result", "tool_use_id": f"s{number}", "content": "Nothing found."}
        trace.model(**{"gen_ai.output.messages": text_of([{"role": "assistant", "content": [call, result]}])})
    trace.score_run(name, label="fail", by="human")
    trace.score_run("tone", label=name)
    return trace


@pytest.mark.parametrize("name", DIRTY)
def test_no_name_brings_content_to_metrics_pages_events_logs_or_the_state_folder(name, tmp_path, caplog):
    traces = [run_with(name), run_with(name), loop(attributes={"spinwatch.task.type": name})]
    with in_process(state_dir=str(tmp_path)) as served:
        served.play(traces[0], leave_open=True)
        served.play(*traces[1:])
        paths = ["/", "/metrics", "/runs", "/api/runs", *(f"/api/runs/{id_of(trace)}" for trace in traces)]
        shown = [served.page(path) for path in paths]
        assert all(id_of(trace) in shown[3] for trace in traces)
        assert served.events("entry")
        shown.append(json.dumps(served.events("")))
    stored = [path.read_bytes().decode("latin-1") for path in tmp_path.iterdir()]
    assert PLANTED not in "".join([*shown, *stored, caplog.text])


def test_a_conversation_that_is_hidden_is_still_found_by_a_search_and_by_a_verdict(tmp_path):
    traces = [loop(attributes={"gen_ai.conversation.id": f"{user}@example.org"}) for user in ("ann", "bob")]
    with in_process(state_dir=str(tmp_path)) as served:
        served.play(*traces)
        (found,) = served.json("/api/runs?q=ann@example.org")["history"]
    assert found["id"] == id_of(traces[0])
    given = Evaluation(
        DIRTY[0],
        traces[0].spans[-1].end + 60,
        0,
        0,
        label="fail",
        evaluator_type="human",
        conversation="ann@example.org",
    )
    (answer,) = give_verdicts(Place(tmp_path).open(), Settings(), [LateVerdict(given)])
    assert answer.run == id_of(traces[0])
    assert PLANTED.encode() not in (tmp_path / "journal.sqlite3").read_bytes()


def test_tools_that_differ_only_in_what_is_hidden_are_no_loop():
    trace = Trace()
    for user in ("ann", "bob", "cem", "dia", "eve", "flo", "gus", "hal"):
        trace.call(f'notify("{user}@example.org")', {}, "Sent.")
    assert not judge(trace).events


@pytest.mark.parametrize(
    "name",
    [
        f"search(query='{PLANTED}')",
        f'search{{"query": "{PLANTED}"}}',
        f"search<arg_key>query</arg_key><arg_value>{PLANTED}",
        f"search?q={PLANTED}",
        f"search: {PLANTED} recipes",
    ],
)
def test_a_call_that_was_written_as_a_tools_name_loses_its_arguments(name):
    assert clean.callee(name).startswith("search #")
    assert PLANTED not in clean.callee(name)


@pytest.mark.parametrize(
    "name",
    [
        "password reset",
        "reset_password",
        "mcp__vault__get_secret",
        "Delegate work to coworker",
        "auth:login",
        "Qwen/Qwen3-235B-A22B-Instruct-2507-FP8",
        "claude-3-5-sonnet@20240620",
        "ft:gpt-4o-mini:acme::9pXk2LmQ",
        "3f2b8c1e-9a4d-4e7f-b6a5-0c1d2e3f4a5b",
        "客服助手",
    ],
)
def test_an_ordinary_name_stays(name):
    assert clean.name(name) == clean.callee(name) == name


@pytest.mark.parametrize(
    ("name", "stable"),
    [
        ("Crew_0b9c2f6e-51a4-4c1e-9d55-0123456789ab.kickoff", "Crew_{id}.kickoff"),
        ("writer.Write to Jane Doe about her overdue bill.execute", "writer"),
        ("Task: refund Jane Doe", "Task"),
        ("answer 'my password'", "answer"),
        ("mail jane@example.com", "mail"),
        ("POST /tickets/47", "POST /tickets/{id}"),
        ("任务：给张三退款", "任务"),
        ("agent:support", "agent:support"),
        ("job sk-proj-5d41402abc4b2a76b9719d911017c592", "job [redacted]"),
    ],
)
def test_a_spans_name_is_cut_to_its_stable_part(name, stable):
    assert clean.span_name(name) == stable


def test_a_spans_name_of_a_few_words_is_hidden_and_keeps_a_median_of_its_own():
    names = ["refund for Okafor", "refund weekly report v2", "给张三退款"]
    shown = [clean.span_name(name) for name in names]
    assert [each.partition("#")[0] for each in shown] == ["refund ", "refund ", ""]
    assert len(set(shown)) == len(names)


def test_the_settings_can_keep_a_name_and_can_hide_one():
    tool = "Search the internet for recent news"
    settings = Settings(tasks={"Weekly sales report": {}}, tools={tool: {}}, content={"redact": [r"ACME-\d+"]})
    own = NameCleaner(settings.checked())
    assert (own.span_name("Weekly sales report"), own.callee(tool)) == ("Weekly sales report", tool)
    assert own.name("ACME-17").startswith("[redacted] #")


@given(st.lists(st.sampled_from([*DIRTY, " ", "password", ": ", "?", "a b", "#"]) | st.text(max_size=5), max_size=6))
def test_cleaning_twice_changes_nothing(parts):
    once = clean.name("".join(parts))
    assert clean.name(once) == once
