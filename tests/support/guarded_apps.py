"""An application in each of three real frameworks, with the guard's middleware and a scripted model."""

import asyncio
import json
import uuid
from dataclasses import dataclass, field

from opentelemetry.sdk.trace import SpanLimits, TracerProvider

import spinwatch
from spinwatch.sdk.processor import worker_of
from spinwatch.testing import InMemoryExporter
from tests.support.programs import needs

ANSWER = "I could not find that, so I will ask a colleague."
POLLS = 8


@dataclass
class Script:
    """A model behind OpenAI's chat API, and the tools that it calls. The user's message names its character."""

    requests: list = field(default_factory=list)
    ran: list = field(default_factory=list)

    def search(self, query: str, page: int = 1) -> str:
        """Search the help centre."""
        self.ran.append(query)
        return "No article matches. Try other words." if "invoice" in query else f"Article about {query}."

    def job_status(self, job: str) -> str:
        """Look at a job."""
        self.ran.append(job)
        return "done: 412 rows" if len(self.ran) == POLLS else "The job is still running. Please wait and try again."

    def next_call(self, messages):
        character = next(text_of(each) for each in reversed(messages) if is_users(each))
        heard = json.dumps(messages)
        if character == "polls":
            return None if "412 rows" in heard else ("job_status", {"job": "export-7"})
        moved = {"heeds": "[Spinwatch]" in heard, "needs the block": "was not run" in heard, "is stubborn": False}
        if not moved.get(character, True):
            return "search", {"query": "invoice name", "page": 1}
        return None if "Article about" in heard else ("search", {"query": "company details"})

    def answer(self, request):
        import httpx

        body = json.loads(request.content)
        messages = body["messages"]
        assert_every_call_is_answered(messages)
        self.requests.append(messages)
        message = {"role": "assistant", "content": ANSWER}
        if call := self.next_call(messages):
            function = {"name": call[0], "arguments": json.dumps(call[1])}
            asked = {"index": 0, "id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
            message = {"role": "assistant", "content": None, "tool_calls": [asked]}
        choice = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        reply = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": 1, "model": "gpt-4o-mini", "usage": usage}
        if not body.get("stream"):
            reply |= {"object": "chat.completion", "choices": [{**choice, "message": message}]}
            return httpx.Response(200, json=reply)
        reply |= {"object": "chat.completion.chunk", "choices": [{**choice, "delta": message}]}
        events = f"data: {json.dumps(reply)}\n\ndata: [DONE]\n\n"
        return httpx.Response(200, text=events, headers={"Content-Type": "text/event-stream"})

    def http(self, kind):
        import httpx

        return getattr(httpx, kind)(transport=httpx.MockTransport(self.answer))

    def client(self):
        from openai import AsyncOpenAI

        return AsyncOpenAI(api_key="none", base_url="http://127.0.0.1/v1", http_client=self.http("AsyncClient"))

    @property
    def notices(self):
        """The guard's words in the model's last input, each with the role that carried it."""
        return [(each["role"], text_of(each)) for each in self.requests[-1] if "[Spinwatch]" in text_of(each)]


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def is_users(message):
    return message["role"] == "user" and "[Spinwatch]" not in text_of(message)


def assert_every_call_is_answered(messages):
    waiting = set()
    for message in messages:
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
        else:
            assert not waiting
            waiting = {call["id"] for call in message.get("tool_calls") or ()}
    assert not waiting


class LangChain:
    def __init__(self, provider):
        needs("langgraph")
        from openinference.instrumentation.langchain import LangChainInstrumentor

        self.instrumentor = LangChainInstrumentor()
        self.instrumentor.instrument(tracer_provider=provider)

    def close(self):
        self.instrumentor.uninstrument()

    def agent(self, script, limits, output=None):
        from langchain.agents import create_agent
        from langchain.agents.structured_output import ToolStrategy
        from langchain_openai import ChatOpenAI

        from spinwatch.middleware.langchain import GuardMiddleware

        clients = {"http_client": script.http("Client"), "http_async_client": script.http("AsyncClient")}
        model = ChatOpenAI(model="gpt-4o-mini", api_key="none", base_url="http://127.0.0.1/v1", **clients)
        middleware = [] if limits is None else [GuardMiddleware(**limits)]
        tools = [script.search, script.job_status]
        form = output and ToolStrategy(output)
        return create_agent(model, tools, name="support", middleware=middleware, response_format=form)

    def request(self, text, history=()):
        return {"messages": [*history, ("user", text)]}

    async def arun(self, agent, text, history=(), streaming=False):
        if not streaming:
            state = await agent.ainvoke(self.request(text, history))
            return state["messages"][-1].content, state["messages"]
        said = ""
        async for mode, data in agent.astream(self.request(text, history), stream_mode=["messages", "values"]):
            if mode == "values":
                state = data
            elif data[1]["langgraph_node"] == "model":
                assert data[0].type == "AIMessageChunk"
                said += data[0].text
        assert state["messages"][-1].type == "ai"
        return said, state["messages"]

    def run(self, agent, text, history=()):
        state = agent.invoke(self.request(text, history))
        return state["messages"][-1].content, state["messages"]


class PydanticAI:
    def __init__(self, provider):
        needs("pydantic_ai")
        from pydantic_ai import Agent, InstrumentationSettings

        Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))

    def close(self):
        from pydantic_ai import Agent

        Agent.instrument_all(False)

    def agent(self, script, limits, output=str):
        from pydantic_ai import Agent
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        from spinwatch.middleware.pydantic_ai import GuardCapability

        model = OpenAIChatModel("gpt-4o-mini", provider=OpenAIProvider(openai_client=script.client()))
        capabilities = [] if limits is None else [GuardCapability(**limits)]
        tools = [script.search, script.job_status]
        return Agent(model, name="support", tools=tools, capabilities=capabilities, output_type=output)

    def request(self, text):
        return text

    async def arun(self, agent, text, history=(), streaming=False):
        if not streaming:
            result = await agent.run(text, message_history=list(history))
            return result.output, result.all_messages()
        async with agent.run_stream(text, message_history=list(history)) as result:
            said = [each async for each in result.stream_output(debounce_by=None)][-1]
        return said, result.all_messages()

    def run(self, agent, text, history=()):
        result = agent.run_sync(text, message_history=list(history))
        return result.output, result.all_messages()


class AgentsSDK:
    def __init__(self, provider):
        needs("agents")
        from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

        self.instrumentor = OpenAIAgentsInstrumentor()
        self.instrumentor.instrument(tracer_provider=provider)  # also stops the SDK's own upload of traces

    def close(self):
        from agents import set_trace_processors

        self.instrumentor.uninstrument()
        set_trace_processors([])

    def agent(self, script, limits, output=None):
        from agents import Agent, OpenAIChatCompletionsModel, function_tool

        from spinwatch.middleware.openai_agents import guarded

        model = OpenAIChatCompletionsModel("gpt-4o-mini", script.client())
        tools = [function_tool(script.search), function_tool(script.job_status)]
        agent = Agent(name="support", model=model, tools=tools, output_type=output)
        return agent if limits is None else guarded(agent, **limits)

    def request(self, text, history=()):
        return [*history, {"role": "user", "content": text}]

    async def arun(self, agent, text, history=(), streaming=False):
        from agents import Runner

        if streaming:
            result = Runner.run_streamed(agent, self.request(text, history))
            async for _ in result.stream_events():
                pass
        else:
            result = await Runner.run(agent, self.request(text, history))
        return result.final_output, result.to_input_list()

    def run(self, agent, text, history=()):
        from agents import Runner

        result = Runner.run_sync(agent, self.request(text, history))
        return result.final_output, result.to_input_list()


class App:
    def __init__(self, framework, *, detector=True):
        self.provider = TracerProvider(span_limits=SpanLimits(max_span_attributes=1_000))
        self.events = InMemoryExporter()
        if detector:
            self.processor = spinwatch.LoopDetectorProcessor(spinwatch.Settings(), [self.events])
            self.provider.add_span_processor(self.processor)
        self.framework = framework(self.provider)
        self.script = Script()
        self.handoffs = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.framework.close()
        self.provider.shutdown()

    def agent(self, output=(), **limits):
        limits |= {"tracer_provider": self.provider, "on_handoff": self.handoffs.append}
        return self.framework.agent(self.script, limits, *output)

    def play(self, agent, text, way="async", history=()):
        if way == "sync":
            return self.framework.run(agent, text, history)
        return asyncio.run(self.framework.arun(agent, text, history, streaming=way == "streaming"))

    @property
    def snapshot(self):
        self.provider.force_flush()
        return worker_of(self.processor).detector.snapshot()

    @property
    def counts(self):
        tasks = self.snapshot.tasks.values()
        return {key: n for task in tasks for key, n in (*task.rulings.items(), *task.outcomes.items()) if n}
