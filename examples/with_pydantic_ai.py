"""A pydantic-ai agent. Needs pydantic-ai and OPENAI_API_KEY.

python with_pydantic_ai.py "What does the help centre cover?" [--guard]
"""

import sys

from help_centre import search
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from pydantic_ai import Agent

import spinwatch

trace.set_tracer_provider(TracerProvider())
Agent.instrument_all()
spinwatch.install()

agent = Agent("openai-chat:gpt-4o-mini", name="support", tools=[search])

if "--guard" in sys.argv:
    outcome = spinwatch.run_guarded(agent, sys.argv[1])
    print(outcome.handoff.to_markdown() if outcome.handoff else outcome.result.output)
else:
    print(agent.run_sync(sys.argv[1]).output)
