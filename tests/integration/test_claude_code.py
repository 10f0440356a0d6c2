"""The real Claude Code CLI, with the settings that `spinwatch hooks` prints, against a scripted model on loopback."""

import json
import os
import subprocess

import pytest

from tests.support.live_view import BOTH_TOKENS, SENDERS_TOKEN, behind_otlp
from tests.support.model import anthropic_reply
from tests.support.programs import Endpoint, node_project, program, spinwatch, until

pytestmark = pytest.mark.integration
_MAX_TURNS = 30


class Session:
    """Its model runs one command again and again. A real one takes seconds, in which the telemetry catches up."""

    def __init__(self, served, command, each_turn=lambda session: None):
        self.served, self.command, self.each_turn = served, command, each_turn
        self.inputs = []

    def answer(self, path, body):
        request = json.loads(body)
        if not request.get("tools"):
            return 200, anthropic_reply(None, 100, stream=request.get("stream"))
        until(lambda: self.served.receiver.total("steps_total", kind="tool") >= self.ran)
        self.inputs.append(json.dumps(request["messages"]))
        self.each_turn(self)
        arguments = {"command": self.command, "description": f"Try number {len(self.inputs)}"}
        return 200, anthropic_reply(arguments if len(self.inputs) < _MAX_TURNS else None, 100, tool="Bash", stream=True)

    @property
    def ran(self):
        return len((self.folder / "ran").read_text())

    def play(self, folder, *options):
        self.folder = folder / "project"
        self.folder.mkdir()
        (self.folder / "ran").write_text("")
        (self.folder / "look").write_text("printf x >>ran; echo no results found for the query; exit ${1:-0}")
        settings = spinwatch(
            "hooks", "claude-code", "--token", "--receiver", f"http://{self.served.receiver.http}", *options
        )
        assert settings.returncode == 0, settings.stderr
        cli = node_project() / "node_modules/@anthropic-ai/claude-code/cli-wrapper.cjs"
        if not cli.exists():
            pytest.skip("Claude Code is not installed; run npm install in tests/integration/js")
        with Endpoint(self.answer) as model:
            environment = {
                "PATH": os.environ["PATH"],
                "HOME": str(folder),
                "ANTHROPIC_BASE_URL": model.url,
                "ANTHROPIC_API_KEY": "none",
                "SPINWATCH_SERVER_TOKEN": SENDERS_TOKEN,
                "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer {SENDERS_TOKEN}",
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
                **{f"DISABLE_{name}": "1" for name in ("AUTOUPDATER", "TELEMETRY", "ERROR_REPORTING")},
            }
            flags = ["--settings", settings.stdout, "--allowedTools", "Bash", "--output-format", "json"]
            command = [program("node"), cli, "-p", "Find the policy.", "--model", "claude-sonnet-4-5", *flags]
            done = subprocess.run(
                command, cwd=self.folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=200
            )
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)["terminal_reason"]


@pytest.fixture
def served(tmp_path):
    with behind_otlp(tmp_path, **BOTH_TOKENS) as made:
        yield made


def test_the_ladder_nudges_blocks_and_ends_a_turn(served, tmp_path):
    session = Session(served, "sh look")
    assert session.play(tmp_path) == "hook_stopped"
    told = session.inputs[-1]
    assert told.count("[Spinwatch] You are not making progress") == 1
    assert "This call was not run" in told
    assert "Latest result: `no results found for the query`" in told
    (handoff,) = until(lambda: served.events("handoff"))
    assert (handoff["reason"], handoff["task_type"]) == ("no_progress", "claude-code")
    until(lambda: served.receiver.total("guard_outcomes_total", outcome="went_on") == 2)
    assert served.receiver.total("steps_total", kind="tool") == session.ran == len(session.inputs) - 3


def test_a_persons_stop_ends_a_turn_after_its_nudge(served, tmp_path):
    def press_stop(session):
        if "[Spinwatch]" in session.inputs[-1]:
            (run,) = until(lambda: served.json("/api/runs")["looping"])
            session.path = f"/api/runs/{run['id']}"
            assert until(lambda: served.json(session.path)["guarded"])
            assert served.act(run["id"], "stop")[0] == 200

    session = Session(served, "sh look", press_stop)
    assert session.play(tmp_path, "--no-block", "--stop-on", "none") == "hook_stopped"
    assert session.ran == len(session.inputs) - 1
    assert [each["action"] for each in served.json(session.path)["actions"]] == ["stop", "picked_up"]
    assert until(lambda: served.events("handoff"))[0]["explanation"] == "Ana asked for a stop"
