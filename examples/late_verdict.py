"""From a failed run, through a restart and a verdict from a CSV file, to a lesson that the next run reads.

python late_verdict.py

It needs no key, since the model is a script. Each run of the agent is a process of its own.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

import spinwatch

SCOPE = "shop/support"


def model(instructions: str) -> str:
    """Call your model here. This one searches without end, unless it is told when to stop."""
    return "hand over" if "two empty searches" in instructions else "search"


def run_agent() -> None:
    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    spinwatch.install(provider, exporters=[])
    tracer = provider.get_tracer("example")
    # Spinwatch applies no lesson. This application chooses to add them to its instructions.
    advice = [lesson.proposed_change for lesson in spinwatch.lessons(SCOPE)]
    instructions = " ".join(["Answer from the help centre.", *advice])
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support"}
    chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 900}
    search = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "search",
        "gen_ai.tool.call.arguments": '{"query": "refund policy"}',
        "gen_ai.tool.call.result": "No article matches.",
    }
    searches = 0
    with tracer.start_as_current_span("invoke_agent support", attributes=agent):
        while searches < 8:
            with tracer.start_as_current_span("chat", attributes=chat):
                if searches >= 2 and model(instructions) == "hand over":
                    break
            with tracer.start_as_current_span("execute_tool search", attributes=search):
                searches += 1
    provider.shutdown()
    print(f"  the agent searched {searches} times, with the instructions: {instructions}")


def command(*arguments: str, show: bool = True) -> str:
    print(f"\n$ spinwatch {shlex.join(arguments)}", flush=True)
    done = subprocess.run(  # noqa: S603 - our own command
        [sys.executable, "-m", "spinwatch", *arguments], check=True, stdout=None if show else subprocess.PIPE, text=True
    )
    return done.stdout


def agent_process(script: Path) -> None:
    print("\nThe agent runs, and its process exits.", flush=True)
    subprocess.run([sys.executable, script, "agent"], check=True)  # noqa: S603 - this file


def story(script: Path) -> None:
    agent_process(script)
    command("reflections", "pending")
    waiting = json.loads(command("reflections", "pending", "--json", show=False))

    # Ann reads the conversation, and saves her verdict from a spreadsheet.
    sheet = f"Trace ID;Verdict;By;Type\n{waiting['trace_id']};fail;Ann;human\n"
    Path("verdicts.csv").write_text(sheet, encoding="utf-8-sig")
    command("verdict", "--file", "verdicts.csv")
    command("reflections", "groups")
    group = json.loads(command("reflections", "groups", "--json", show=False))

    record = json.loads(command("reflections", "start", group["fingerprint"], show=False))
    record["reflection"] |= {
        "hypothesis": "Nothing tells the agent what to do when the help centre has no article.",
        "falsifiable_check": "With the change, a replay of the question makes two searches at most.",
        "counterfactual": "Told when to stop, it would have handed over.",
        "proposed_change": "After two empty searches, hand over to a person.",
    }
    Path("record.json").write_text(json.dumps(record), encoding="utf-8")
    command("reflections", "save", "record.json")
    stops = model(record["reflection"]["proposed_change"]) == "hand over"
    command("reflections", "check", "R1", "passed" if stops else "failed")
    expires = str(datetime.now(UTC).date() + timedelta(days=90))
    command("reflections", "accept", "R1", "--reviewer", "Bo", "--expires", expires, "--rollback", "revoke R1")

    agent_process(script)
    command("reflections", "lessons")


if __name__ == "__main__":
    if sys.argv[1:] == ["agent"]:
        run_agent()
    else:
        this_file = Path(__file__).resolve()
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            os.environ["SPINWATCH_STATE_DIR"] = "state"
            story(this_file)
            os.chdir(this_file.parent)
