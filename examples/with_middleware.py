"""A LangChain agent that is nudged, blocked and then stopped if it is stuck. It needs what with_langgraph.py does.

python with_middleware.py "Change the name on my invoice."
"""

import sys

from help_centre import search
from langchain.agents import create_agent
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import spinwatch
from spinwatch.middleware.langchain import GuardMiddleware

trace.set_tracer_provider(TracerProvider())
LangChainInstrumentor().instrument()
spinwatch.install()

agent = create_agent("openai:gpt-4o-mini", [search], name="support", middleware=[GuardMiddleware()])

for message in agent.invoke({"messages": [("user", sys.argv[1])]})["messages"]:
    if message.text:
        print(f"{message.type}: {message.text}")
