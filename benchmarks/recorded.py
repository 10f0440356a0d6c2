"""Whole runs to play through the SDK: recorded ones, or generated ones of the same shape."""

import json
import math
import os
import random
import shlex
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from msgspec.structs import replace
from opentelemetry.trace import StatusCode, Tracer, set_span_in_context

from benchmarks.workload import RESULT, ROOT, WORDS, row
from spinwatch.model.spans import Span
from spinwatch.scan.sources import Sources

Run = list[Span]
"""Its steps in order, and then its root."""

_RUNS = 100
_INPUT = "gen_ai.input.messages"
_OUTPUT = "gen_ai.output.messages"
_ERRORS = ("TimeoutError: the element did not respond within 500ms.", "Error: no such record.")


def chosen() -> list[Run]:
    """The runs in the files and folders that the variable RUNS names, or else generated ones."""
    paths = [Path(name) for name in shlex.split(os.environ.get("RUNS", ""))]
    files = [file for path in paths for file in (sorted(path.glob("*.otlp.*")) if path.is_dir() else [path])]
    if paths and not files:
        raise SystemExit("RUNS names no *.otlp.* file")
    runs = [run for file in files for run in first_runs(file, math.ceil(_RUNS / len(files)))] or generated(_RUNS)
    row("Runs played", f"{len(runs)} {'recorded' if files else 'generated'}, {sum(map(len, runs)):,} spans")
    return runs


def first_runs(file: Path, count: int) -> list[Run]:
    traces = defaultdict(list)
    for batch in Sources([file], warn=print):
        for span in batch.spans:
            if span.trace_id in traces or len(traces) < count:
                traces[span.trace_id].append(span)
    return [sorted(spans, key=lambda span: (span.root, span.end)) for spans in traces.values()]


def generated(count: int) -> list[Run]:
    """Runs of 5 to 60 turns with results of up to 8 kB. A fifth of the calls fail, and a third nearly repeat."""
    chance = random.Random(0)
    return [_generated_run(trace, chance) for trace in range(1, count + 1)]


def with_histories(run: Run) -> Run:
    """The run with the whole conversation so far in each model call's input, as most instrumentations record it."""
    history = []
    spans = []
    for span in run:
        attributes = span.attributes
        if _OUTPUT in attributes:
            history += json.loads(attributes.get(_INPUT, "[]"))
            span = replace(span, attributes={**attributes, _INPUT: json.dumps(history)})
            history += json.loads(attributes[_OUTPUT])
        elif RESULT in attributes:
            history.append({"role": "tool", "parts": [{"type": "tool_call_response", "response": attributes[RESULT]}]})
        spans.append(span)
    return spans


def play(tracer: Tracer, run: Run) -> Iterator[None]:
    """Make a run's spans with their recorded times, pausing after each step."""
    *steps, root = run
    top = tracer.start_span(root.name, attributes=root.attributes, start_time=_nanoseconds(root.start))
    context = set_span_in_context(top)
    for step in steps:
        span = tracer.start_span(step.name, context, attributes=step.attributes, start_time=_nanoseconds(step.start))
        for event in step.events:
            span.add_event(event.name, event.attributes, _nanoseconds(event.time))
        if step.error is not None:
            span.set_status(StatusCode.ERROR, step.error)
        span.end(_nanoseconds(step.end))
        yield
    top.end(_nanoseconds(root.end))


def _nanoseconds(seconds: float) -> int:
    return int(seconds * 1e9)


def _generated_run(trace: int, chance: random.Random) -> Run:
    steps = list(islice(chain.from_iterable(_turns(chance)), 2 * chance.randint(5, 60)))
    start = 1_790_000_000.0 + trace * 1_000
    spans = []
    for number, (name, attributes, error) in enumerate(steps):
        at = start + 2 * number
        spans.append(Span(trace, number + 2, 1, name, at, at + 1.9, attributes, {}, error=error))
    return [*spans, Span(trace, 1, 0, "invoke_agent", start, start + 2 * len(steps), ROOT, {}, root=True)]


def _turns(chance: random.Random) -> Iterator[tuple[tuple[str, dict, str | None], ...]]:
    """A model call and the tool call that it asks for, without end."""

    def words(count: int) -> str:
        return " ".join(chance.choices(WORDS, k=count))

    lines = [words(8)]
    tokens = 2_000
    asked = {_INPUT: json.dumps([{"role": "user", "parts": [{"type": "text", "content": words(40)}]}])}
    while True:
        tool = chance.choice(("search", "open", "edit", "run"))
        arguments = {"target": words(chance.randint(1, 6)), "line": chance.randint(1, 400)}
        if chance.random() < 1 / 3:
            lines[chance.randrange(len(lines))] = words(8)
        else:
            lines = [f"[{chance.randint(1, 999)}] {words(8)}" for _ in range(chance.choice((1, 4, 30, 120)))]
        error = chance.choice(_ERRORS) if chance.random() < 0.2 else None
        result = "\n".join([error, *lines] if error else lines)
        tokens += len(result) // 4
        parts = [{"type": "text", "content": words(30)}, {"type": "tool_call", "name": tool, "arguments": arguments}]
        model = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.usage.input_tokens": tokens,
            "gen_ai.usage.output_tokens": 60,
            _OUTPUT: json.dumps([{"role": "assistant", "parts": parts}]),
        }
        call = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.arguments": json.dumps(arguments),
            RESULT: result,
        }
        yield ("chat gpt-4o", model | asked, None), (f"execute_tool {tool}", call, error)
        asked = {}
