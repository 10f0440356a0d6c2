"""OpenAI's built-in tools, with the real client and its real instrumentation. Only the model is scripted."""

import json

import pytest

from tests.dialects.test_parts import TOPICS
from tests.support.judging import Host
from tests.support.programs import Endpoint

pytestmark = pytest.mark.integration
openai = pytest.importorskip("openai")
instrumentation = pytest.importorskip("openinference.instrumentation.openai")

# By type of call: its fields and those of its answer, for a topic.
TOOLS = {
    "shell_call": lambda topic: (
        {"action": {"commands": [f"grep -r {topic} ."]}},
        {"output": [{"stdout": f"{topic}.md", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]},
    ),
    "apply_patch_call": lambda topic: (
        {"operation": {"type": "update_file", "path": f"{topic}.py", "diff": f"-old\n+{topic}"}},
        {"status": "completed", "output": "Done."},
    ),
    "computer_call": lambda topic: (
        {"action": {"type": "type", "text": topic}, "pending_safety_checks": []},
        {"output": {"type": "computer_screenshot", "image_url": f"https://example.com/{topic}.png"}},
    ),
}


def findings(kind, topics):
    steps = iter(enumerate(topics))

    def respond(_path, _body):
        number, topic = next(steps)
        call = {"type": kind, "id": f"i{number}", "call_id": f"c{number}", "status": "completed"}
        output = [{"type": "reasoning", "id": f"r{number}", "summary": []}, call | TOOLS[kind](topic)[0]]
        usage = {"input_tokens": 500 + 40 * number, "output_tokens": 30, "total_tokens": 530 + 40 * number}
        reply = {"id": f"resp{number}", "object": "response", "model": "gpt-5", "output": output, "usage": usage}
        return 200, json.dumps(reply).encode()

    instrumentor = instrumentation.OpenAIInstrumentor()
    with Endpoint(respond) as model, Host() as host, openai.OpenAI(base_url=model.url, api_key="none") as client:
        instrumentor.instrument(tracer_provider=host.provider)
        history = [{"role": "user", "content": "Tidy up the project."}]
        try:
            with host.provider.get_tracer("app").start_as_current_span("tidy"):
                for topic in topics:
                    output = client.responses.create(model="gpt-5", input=history).output
                    answer = {"type": f"{kind}_output", "call_id": output[-1].call_id, **TOOLS[kind](topic)[1]}
                    history += [*(item.to_dict() for item in output), answer]
        finally:
            instrumentor.uninstrument()
        events = [event.to_dict() for event in host.events]
    return [event["summary"] for event in events if event["event"] == "spinwatch.loop.detected"]


@pytest.mark.parametrize("kind", TOOLS)
def test_different_calls_of_a_built_in_tool_are_quiet(kind):
    assert findings(kind, TOPICS) == []


@pytest.mark.parametrize("kind", TOOLS)
def test_the_same_call_of_a_built_in_tool_is_found_under_its_name(kind):
    assert f"{kind.removesuffix('_call')} returned the same result" in findings(kind, ["anchor"] * 8)[0]
