"""Alternating model and tool spans, with fresh 2 kB JSON results."""

import json
import random
import string
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from spinwatch.model.spans import Span

ROOT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support"}
RESULT = "gen_ai.tool.call.result"
_random = random.Random(0)
WORDS = ["".join(_random.choices(string.ascii_lowercase, k=_random.randint(3, 9))) for _ in range(2_000)]


def result(size: int = 2_000) -> str:
    rows = (
        {
            "id": _random.getrandbits(30),
            "title": " ".join(_random.choices(WORDS, k=8)),
            "price": _random.randint(1, 999),
        }
        for _ in range(size // 100)
    )
    return json.dumps({"items": list(rows)})


def steps(size: int = 2_000) -> Iterator[tuple[str, dict]]:
    """Each span's name and its ten attributes, without end."""
    text = "Find the order."
    for number in count():
        call_id, arguments = f"call_{number}", {"query": " ".join(_random.choices(WORDS, k=3)), "page": number % 9}
        given = {
            "role": "tool",
            "parts": [{"type": "tool_call_response", "id": f"call_{number - 1}", "response": text}],
        }
        asked = {
            "role": "assistant",
            "parts": [{"type": "tool_call", "id": call_id, "name": "search", "arguments": arguments}],
        }
        shared = {"gen_ai.provider.name": "openai", "gen_ai.agent.name": "support", "server.address": "api.example.com"}
        model = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.response.id": f"chatcmpl-{number}",
            "gen_ai.usage.input_tokens": 8 + number % 5,
            "gen_ai.usage.output_tokens": 2,
            "gen_ai.input.messages": json.dumps([given]),
            "gen_ai.output.messages": json.dumps([asked]),
        }
        yield "chat gpt-4o", shared | model
        tool = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "search",
            "gen_ai.tool.type": "function",
            "gen_ai.tool.description": "Search the orders",
            "gen_ai.tool.call.id": call_id,
            "gen_ai.tool.call.arguments": json.dumps(arguments),
            RESULT: (text := result(size)),
        }
        yield "execute_tool search", shared | tool


def runs(length: int = 31) -> Iterator[list[Span]]:
    """Whole runs of `length` steps and a root, without end."""
    source, resource = steps(), {"service.name": "bench"}
    for trace in count(1):
        start = 1_790_000_000.0 + trace * 100
        spans = [
            Span(trace, n + 2, 1, name, start + n, start + n + 0.5, attributes, resource)
            for n, (name, attributes) in zip(range(length), source, strict=False)
        ]
        yield [*spans, Span(trace, 1, 0, "invoke_agent", start, start + length, ROOT, resource, root=True)]


def megabytes(field: str = "VmRSS", process: object = "self") -> float:
    """A process's memory, on Linux."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1_024


def row(measure: str, figure: str, target: str = "") -> None:
    print(f"  {measure:<68}{figure}{f'  (target: {target})' if target else ''}", flush=True)
