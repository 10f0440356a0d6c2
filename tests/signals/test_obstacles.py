"""An obstacle is remembered for the whole run, until the agent gets past it."""

import subprocess
import sys

import pytest

from tests.scenarios.reported_stuck import prose
from tests.support.chat import Chat
from tests.support.judging import ROOT, judge
from tests.support.traces import Trace

REJECTION = "Rejected: the patch is empty."


def look_around(chat, calls=10):
    for _ in range(calls):
        chat.use("read", {"file": len(chat.history)}, prose(len(chat.history), 30))


def submissions(times, *, in_the_users_role=False):
    chat = Chat(Trace(), "Speed up the parser.")
    for number in range(times):
        look_around(chat)
        chat.use("submit", {"summary": prose(number, 20)}, "Handed in." if in_the_users_role else REJECTION)
        if in_the_users_role:
            chat.hear(REJECTION)
    look_around(chat, 1)
    return chat


@pytest.mark.parametrize("in_the_users_role", [False, True])
@pytest.mark.parametrize(("times", "severities"), [(3, []), (4, ["warning"]), (5, ["warning", "critical"])])
def test_a_rejection_warns_at_its_fourth_appearance_and_is_critical_if_it_lasts(times, severities, in_the_users_role):
    findings = judge(submissions(times, in_the_users_role=in_the_users_role).trace).findings
    assert [finding["severity"] for finding in findings] == severities


def test_the_finding_says_what_came_back_and_how_often():
    (finding,) = judge(submissions(4).trace).findings
    assert finding["evidence"]["kind"] == "same_obstacle"
    assert finding["summary"].startswith("submit failed in the same way 4 times in 67 steps, and has not got past it;")


def test_the_finding_is_resolved_when_the_tool_succeeds():
    chat = submissions(4)
    chat.use("submit", {"summary": "Staged the files."}, "Accepted.")
    assert [event["reason"] for event in judge(chat.trace).named("resolved")] == ["progress"]


def test_the_finding_is_resolved_when_the_agent_has_left_the_obstacle_behind():
    chat = submissions(4)
    look_around(chat, 40)
    assert [event["reason"] for event in judge(chat.trace).named("resolved")] == ["progress"]


@pytest.mark.parametrize("settings", [{"ignore": True}, {"patience": 5}], ids=str)
def test_a_tools_settings_apply_to_its_obstacles(settings):
    assert not judge(submissions(6).trace, tools={"submit": settings}).findings


def test_a_failing_check_gets_more_patience_but_not_endless():
    def findings(times):
        chat = Chat(Trace(), "Fix the total.")
        for _ in range(times):
            chat.use("shell", {"command": "python repro.py"}, "Total is 190, wanted 180", error="exit 1")
            look_around(chat, 4)
        return judge(chat.trace).findings

    assert not findings(10)
    assert findings(14)


def test_the_digest_of_a_path_is_the_same_in_every_process():
    program = """
from spinwatch import Settings
from spinwatch.model.steps import ToolCall
from spinwatch.signals.base import Observation
from spinwatch.signals.repetition import SHIPPED, Repetition

signal, call = Repetition(), ToolCall("push", arguments='{"job": 7}', result="Key revoked", failed=True)
signal.measure(call, Observation(call, 0, 1, 1, 0, 0, None, Settings(), max), SHIPPED)
print(signal.path.opening, signal.path.steps)
"""
    runs = [subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, check=True) for _ in "ab"]
    assert runs[0].stdout == runs[1].stdout != b"None 0\n"
