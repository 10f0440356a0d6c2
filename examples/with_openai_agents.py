"""An OpenAI Agents SDK agent. Needs openai-agents, openinference-instrumentation-openai-agents and OPENAI_API_KEY.

python with_openai_agents.py "What does the help centre cover?" [--guard]
"""

import sys

from agents import Agent, Runner, function_tool, set_default_openai_api
from help_centre import search
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import spinwatch

trace.set_tracer_provider(TracerProvider())
OpenAIAgentsInstrumentor().instrument()  # also stops the SDK's own upload of traces
spinwatch.install()

set_default_openai_api("chat_completions")  # which any compatible server offers
agent = Agent(name="support", model="gpt-4o-mini", tools=[function_tool(search)])

if "--guard" in sys.argv:
    outcome = spinwatch.run_guarded(agent, sys.argv[1], max_turns=50)
    print(outcome.handoff.to_markdown() if outcome.handoff else outcome.result.final_output)
else:
    print(Runner.run_sync(agent, sys.argv[1], max_turns=50).final_output)
