"""A plain tool loop on one of several stacks: `agent.py STACK QUESTION`. It prints the answer."""

import asyncio
import json
import sys

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import spinwatch

SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}, "page": {"type": "integer"}}}
TOPICS = ["billing", "shipping", "returns", "accounts", "privacy", "warranty", "coupons", "gifts", "stores", "repairs"]


def search(query, page=None):
    if page is None:
        return "No article matches your search."
    topic = TOPICS[page - 1]
    return " ".join(f"{topic}-{part}" for part in ("overview", "rules", "examples", "contacts"))


def anthropic_loop(question, *, stream=False):
    import anthropic

    client = anthropic.Anthropic()
    messages = [{"role": "user", "content": question}]
    tools = [{"name": "search", "input_schema": SCHEMA}]
    request = {"model": "claude-sonnet-4-5", "max_tokens": 100, "system": "Help the customer.", "tools": tools}
    while True:
        if stream:
            with client.messages.stream(messages=messages, **request) as events:
                list(events)
                (block,) = events.get_final_message().content
        else:
            (block,) = client.messages.create(messages=messages, **request).content
        if block.type == "text":
            return block.text
        call = {"type": "tool_use", "id": block.id, "name": block.name, "input": block.input}
        result = {"type": "tool_result", "tool_use_id": block.id, "content": search(**block.input)}
        messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


def chat_loop(question, complete, tool=search):
    messages = [{"role": "user", "content": question}]
    tools = [{"type": "function", "function": {"name": "search", "parameters": SCHEMA}}]
    while True:
        reply = complete(model="gpt-4o-mini", messages=list(messages), tools=tools).choices[0].message
        if not reply.tool_calls:
            return reply.content
        (call,) = reply.tool_calls
        result = tool(**json.loads(call.function.arguments))
        messages += [reply.model_dump(exclude_none=True), {"role": "tool", "tool_call_id": call.id, "content": result}]


def install():
    trace.set_tracer_provider(TracerProvider())
    spinwatch.install()


def with_anthropic(question):
    install()
    return anthropic_loop(question)


def with_anthropic_and_openinference(question):
    from openinference.instrumentation.anthropic import AnthropicInstrumentor

    install()
    AnthropicInstrumentor().instrument()
    return anthropic_loop(question)


def with_anthropic_and_openllmetry(question):
    from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor

    install()
    AnthropicInstrumentor().instrument()
    return anthropic_loop(question)


def with_litellm(question):
    import litellm

    install()
    litellm.callbacks = ["otel"]
    return chat_loop(question, litellm.completion)


def with_async_litellm(question):
    import litellm

    async def complete(**request):
        response = await litellm.acompletion(**request)
        await asyncio.sleep(0.1)  # LiteLLM makes the span in a task of its own
        return response

    install()
    litellm.callbacks = ["otel"]
    with asyncio.Runner() as runner:
        return chat_loop(question, lambda **request: runner.run(complete(**request)))


def with_langfuse(question):
    from langfuse import Langfuse, observe
    from langfuse.openai import OpenAI

    Langfuse()
    spinwatch.install()
    agent = observe(name="support", as_type="agent")(chat_loop)
    return agent(question, OpenAI().chat.completions.create, observe(as_type="tool")(search))


def start_logfire():
    import logfire

    logfire.configure(send_to_logfire=False, console=False)
    spinwatch.install()
    return logfire


def with_logfire_and_openai(question):
    from openai import OpenAI

    start_logfire().instrument_openai()
    return chat_loop(question, OpenAI().chat.completions.create)


def with_logfire_and_streamed_anthropic(question):
    logfire = start_logfire()
    logfire.instrument_anthropic()
    with logfire.span("support"):
        return anthropic_loop(question, stream=True)


if __name__ == "__main__":
    print(globals()[f"with_{sys.argv[1]}"](sys.argv[2]))
