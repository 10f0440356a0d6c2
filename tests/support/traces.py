"""Write agent runs as spans, with times that a test controls."""

import itertools
import json
import time
from contextlib import contextmanager

from msgspec.structs import replace

from spinwatch.model.spans import LogRecord, Span, SpanEvent

# Recent, since a live detector holds a verdict's age against the real clock.
START = float(int(time.time()) - 3_600)
EVALUATION = "gen_ai.evaluation.result"
_FIELDS = {
    "score": "gen_ai.evaluation.score.value",
    "label": "gen_ai.evaluation.score.label",
    "why": "gen_ai.evaluation.explanation",
    "by": "gen_ai.evaluation.evaluator.type",
    "who": "gen_ai.evaluation.evaluator.id",
    "model": "spinwatch.evaluator.model",
    "authored": "spinwatch.evaluator.authored_by_agent",
    "mark": "spinwatch.evaluation.pass_mark",
    "lower": "spinwatch.evaluation.lower_is_better",
    "error": "error.type",
}
_ids = itertools.count(0x1000)


def text_of(value):
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def message(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def evaluation(name="check", **fields):
    return {
        "gen_ai.evaluation.name": name,
        **{_FIELDS[key]: value for key, value in fields.items() if value is not None},
    }


class Trace:
    """One run. Each method adds spans at the current time and moves the time on."""

    def __init__(self, name="agent", *, start=START, service="shop", attributes=None):
        self.trace_id, self.root_id = next(_ids), next(_ids)
        self.now = self._start = start
        self.steps, self.logs, self._root_events = [], [], []
        self._resource = {"service.name": service}
        self._root = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, **(attributes or {})}
        self._parents = [self.root_id]
        self.error = None

    @property
    def spans(self):
        """In the order that they end."""
        root = self._span("invoke_agent", self._root, self._start, self.now + 0.01, self.root_id, 0)
        return [
            *sorted(self.steps, key=lambda span: span.end),
            replace(root, events=tuple(self._root_events), root=True, error=self.error),
        ]

    def add(self, name, attributes, seconds=0.2, **more):
        start, self.now = self.now + 0.01, self.now + 0.01 + seconds
        known = {key: value for key, value in attributes.items() if value is not None}
        self.steps.append(replace(self._span(name, known, start, self.now, next(_ids), self._parents[-1]), **more))
        return self.steps[-1]

    def model(self, text=None, *, user=None, tokens=100, model="gpt-4o", calls=None, **attributes):
        reply = (
            {"role": "assistant", "parts": [{"type": "tool_call", "name": calls}]}
            if calls
            else message("assistant", text)
        )
        return self.add(
            "chat",
            {
                "gen_ai.operation.name": "chat",
                "gen_ai.request.model": model,
                "gen_ai.usage.input_tokens": tokens,
                "gen_ai.usage.output_tokens": 0 if tokens is not None else None,
                "gen_ai.input.messages": user and text_of([message("user", user)]),
                "gen_ai.output.messages": text_of([reply]) if text or calls else None,
                **attributes,
            },
            1.0,
        )

    def tool(self, name, arguments=None, result=None, *, error=None, seconds=0.2, state=None):
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.arguments": None if arguments is None else text_of(arguments),
            "gen_ai.tool.call.result": None if result is None else text_of(result),
            "spinwatch.tool.state": state,
        }
        return self.add(f"execute_tool {name}", attributes, seconds, error=error)

    def call(self, name, arguments=None, result=None, *, tokens=100, user=None, **options):
        """A model call that asks for a tool, and the tool's call."""
        self.model(calls=name, tokens=tokens, user=user)
        return self.tool(name, arguments, result, **options)

    def batch(self, *calls):
        """A model call that asks for several tools, which run side by side."""
        self.model(calls=calls[0][0])
        start = self.now
        for offset, call in enumerate(calls):
            self.now = start
            self.tool(*call, seconds=0.2 + offset / 1_000)

    def score(self, name="check", **fields):
        """An evaluation on the latest step."""
        last = self.steps[-1]
        self.steps[-1] = replace(
            last, events=(*last.events, SpanEvent(EVALUATION, last.end, evaluation(name, **fields)))
        )

    def score_run(self, name="check", **fields):
        """An evaluation on the root span."""
        self.now += 0.01
        self._root_events.append(SpanEvent(EVALUATION, self.now, evaluation(name, **fields)))

    def score_late(self, name="check", *, after=5.0, on=None, **fields):
        """An evaluation as a log record, after the run's end."""
        event = SpanEvent(EVALUATION, self.now + after, evaluation(name, **fields))
        self.logs.append(LogRecord(self.trace_id, on.span_id if on else self.root_id, event))

    def wait(self, seconds):
        self.now += seconds

    @contextmanager
    def inside(self, name, attributes):
        self.now += 0.01
        span_id, start = next(_ids), self.now
        self._parents.append(span_id)
        yield
        self._parents.pop()
        self.now += 0.01
        self.steps.append(self._span(name, attributes, start, self.now, span_id, self._parents[-1]))

    def agent(self, name, order=None, answer=None):
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        if order:
            attributes["gen_ai.input.messages"] = text_of([message("user", order)])
            attributes["gen_ai.output.messages"] = text_of([message("assistant", answer)])
        return self.inside(f"invoke_agent {name}", attributes)

    def _span(self, name, attributes, start, end, span_id, parent_id):
        return Span(self.trace_id, span_id, parent_id, name, start, end, attributes, self._resource)


def loop(times=8, name="agent", **options):
    trace = Trace(name, **options)
    for _ in range(times):
        trace.call("search", {"query": "refund policy"}, "No article matches. Try other words.")
    return trace


def healthy(pages=3, name="agent", tokens=100, **options):
    trace = Trace(name, **options)
    for page in range(pages):
        trace.call("list_orders", {"page": page}, f"orders {page * 10} to {page * 10 + 9}", tokens=tokens)
    return trace


def history(runs=20, name="agent", tokens=1_000, **options):
    """Finished runs of `tokens` each."""
    return [healthy(1, name, tokens, **options) for _ in range(runs)]


def failed_run(name="agent", **options):
    """A run that the gate admits."""
    trace = healthy(1, name, **options)
    trace.score_run("unit_tests", label="fail", by="deterministic")
    return trace
