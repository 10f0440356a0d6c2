"""A LangGraph agent that knows nothing of Spinwatch. Needs what with_langgraph.py needs, and opentelemetry-distro.

opentelemetry-instrument python no_code.py "What does the help centre cover?"
"""

import sys

from help_centre import search
from langchain.agents import create_agent

agent = create_agent("openai:gpt-4o-mini", [search], name="support")
print(agent.invoke({"messages": [("user", sys.argv[1])]})["messages"][-1].content)
