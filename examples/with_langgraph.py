"""A LangGraph agent. Needs langchain, langchain-openai, openinference-instrumentation-langchain and OPENAI_API_KEY.

python with_langgraph.py "What does the help centre cover?" [--guard]
"""

import sys

from help_centre import search
from langchain.agents import create_agent
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import spinwatch

trace.set_tracer_provider(TracerProvider())
LangChainInstrumentor().instrument()
spinwatch.install()

agent = create_agent("openai:gpt-4o-mini", [search], name="support")
request = {"messages": [("user", sys.argv[1])]}

if "--guard" in sys.argv:
    outcome = spinwatch.run_guarded(agent, request)
    print(outcome.handoff.to_markdown() if outcome.handoff else outcome.result["messages"][-1].content)
else:
    print(agent.invoke(request)["messages"][-1].content)
