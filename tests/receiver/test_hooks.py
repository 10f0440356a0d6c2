"""Claude Code's hooks, replayed. tests/integration/test_claude_code.py has the real program."""

import json
import time

import pytest

from spinwatch.receiver.claude_code import ClaudeCodeHooks
from spinwatch.sdk.processor import worker_of
from tests.support.live_view import BOTH_TOKENS, SENDERS_TOKEN, behind_otlp, in_process
from tests.support.programs import fetch, spinwatch, until
from tests.support.traces import Trace

LOOK = {"tool_name": "Bash", "tool_input": {"command": "./look", "description": "Look again"}, "tool_use_id": "t1"}
EDIT = {"tool_name": "Edit", "tool_input": {"file_path": "look", "old_string": "a", "new_string": "b"}}
BEFORE, AFTER = "PreToolUse", "PostToolBatch"


def looping(times, result="no results found for the query"):
    trace = Trace(
        "claude-code", start=time.time() - 1.3 * times - 2, attributes={"gen_ai.conversation.id": "session-1"}
    )
    for _ in range(times):
        trace.call("Bash", "./look", result)
    return trace


def body(event, **fields):
    return json.dumps({"session_id": "session-1", "prompt_id": "p1", "hook_event_name": event, **fields}).encode()


def asker(served):
    hooks = ClaudeCodeHooks(worker_of(served.host.processor).detector)
    return lambda event, query=(), **fields: hooks.answer(body(event, **fields), dict(query))


def said(answer, key):
    return answer.get("hookSpecificOutput", {}).get(key)


@pytest.fixture
def served():
    with in_process() as made:
        yield made


@pytest.mark.parametrize("event", [AFTER, "PostToolUse", "PostToolUseFailure"])
def test_a_nudge_comes_once_and_quotes_only_what_its_own_hook_sent(served, event):
    served.play(looping(5, "the launch code is swordfish"), leave_open=True)
    ask = asker(served)
    assert ask(BEFORE, **LOOK) == {}
    nudge = said(ask(event), "additionalContext")
    assert "Bash returned the same result 5 times" in nudge
    assert "swordfish" not in nudge
    assert ask(event) == {}


def test_a_command_is_not_refused_after_an_edit_that_the_telemetry_has_yet_to_show(served):
    served.play(looping(5), leave_open=True)
    ask = asker(served)
    ask(AFTER)
    decisions = [said(ask(BEFORE, **call), "permissionDecision") for call in (LOOK, EDIT, LOOK, LOOK)]
    assert decisions == ["deny", None, None, "deny"]


def test_a_command_is_refused_while_the_result_of_its_last_run_is_still_to_come(served):
    trace = looping(5)
    trace.call("Bash", "./look", None)
    served.play(trace, leave_open=True)
    ask = asker(served)
    ask(AFTER)
    assert said(ask(BEFORE, **LOOK), "permissionDecision") == "deny"


def test_a_stop_is_final_for_its_prompt_and_leaves_the_next_prompt_alone(served):
    served.play(looping(20), leave_open=True)
    ask = asker(served)
    stop = ask(BEFORE, **EDIT)
    assert (stop["continue"], said(stop, "permissionDecision"), ask(AFTER)["continue"]) == (False, "deny", False)
    assert ask(BEFORE, prompt_id="p2", **LOOK) == {}
    assert len(served.events("handoff")) == 1


def test_the_query_switches_rungs_off(served):
    served.play(looping(20), leave_open=True)
    off = {"nudge": "false", "block": "false", "stop_on": "none"}
    ask = asker(served)
    assert [ask(AFTER, off), ask(BEFORE, off, **LOOK)] == [{}, {}]


def test_an_unknown_session_a_finished_run_and_another_event_go_on(served):
    ask = asker(served)
    assert ask(BEFORE, **LOOK) == {}
    served.play(looping(20))
    assert [ask(BEFORE, **LOOK), ask("SessionStart")] == [{}, {}]


def test_a_receiver_that_lacks_the_session_rules_by_the_store(tmp_path):
    with in_process(state_dir=str(tmp_path)) as owner, in_process(state_dir=str(tmp_path)) as other:
        owner.play(looping(20), leave_open=True)
        ask = asker(other)
        assert until(lambda: ask(AFTER))["continue"] is False


def test_the_route_takes_large_bodies_and_refuses_bad_ones_with_their_cause(tmp_path):
    with behind_otlp(tmp_path, **BOTH_TOKENS) as served:

        def post(data, query="", token=SENDERS_TOKEN):
            headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
            status, _, text = fetch(f"http://{served.receiver.http}/hooks/claude-code{query}", data, headers)
            return status, text.decode()

        assert post(body(AFTER, tool_calls=[{**LOOK, "tool_response": "x" * 2_000_000}])) == (200, "{}")
        assert post(body(AFTER), token="wrong")[0] == 401
        for data, query, cause in [
            (b"{", "", "truncated"),
            (b"{}", "", "session_id"),
            (body(AFTER), "?nuge=0", "nuge"),
        ]:
            status, text = post(data, query)
            assert (status, cause in text) == (400, True)


def test_the_printed_settings_hold_no_token_and_a_bad_address_is_refused():
    done = spinwatch("hooks", "claude-code", "--token", "--no-nudge", SPINWATCH_SERVER_TOKEN="swordfish")
    (hook,) = json.loads(done.stdout)["hooks"][BEFORE][0]["hooks"]
    assert hook["url"] == "http://127.0.0.1:4318/hooks/claude-code?nudge=false"
    assert "swordfish" not in done.stdout + done.stderr
    refused = spinwatch("hooks", "claude-code", "--receiver", "receiver:4318")
    assert (refused.returncode, refused.stdout, "http://" in refused.stderr) == (2, "", True)
