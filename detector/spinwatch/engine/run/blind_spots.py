"""Decide what a run's signals could not see, by what they really received."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from spinwatch.engine.merged import ModelNews, Source, ToolNews
from spinwatch.engine.publishing import Counters
from spinwatch.engine.run.names import Names
from spinwatch.model.steps import Role, Step

# What a record lacks may still come: in another record of the call, or in the next call's history.
_DOUBTS = 8
# One call may ask for a tool that only carries its answer, or hands over to another agent.
_CALLS_WITHOUT_TOOLS = 3


class _Doubt(Struct):
    """A blind spot, unless what is lacking has come by the time that it is settled."""

    reason: str
    dialect: str | None
    still_lacking: Callable[[], bool]


class BlindSpots:
    """Counts the steps of one run that lacked what a signal needs."""

    __slots__ = (
        "_counters", "_counts", "_doubts", "_has_arguments", "_has_model_calls", "_names", "_since_tool",
        "_tool_calls", "_wants_tools",
    )  # fmt: skip

    def __init__(self, counters: Counters, names: Names) -> None:
        self._counters = counters
        self._names = names
        self._counts: dict[str, int] = {}
        self._doubts: list[_Doubt] = []
        self._has_model_calls = False
        self._tool_calls = 0
        self._has_arguments = False
        # Since the last tool call: the model calls, and those of them that asked for one.
        self._since_tool = 0
        self._wants_tools = 0

    def counts(self) -> dict[str, int]:
        """By blind spot, with the doubts that hold now."""
        counts = Counter(self._counts)
        counts.update(doubt.reason for doubt in self._doubts if doubt.still_lacking())
        return dict(counts)

    def add_model_call(self, step: Step, news: ModelNews) -> None:
        """Hear of a model call's first record."""
        self._has_model_calls = True
        self._add_step(step)
        if not (news.recorded.usage or news.call.failed or step.dropped_attributes):
            recorded = news.recorded
            self._doubt("no_tokens", step, lambda: not recorded.usage)

    def check_model_call(self, step: Step, news: ModelNews) -> None:
        """Note what repetition could not see of a new model call, once the results in its input were taken."""
        call = news.call
        if call.failed or not news.is_first or step.identity.role is not Role.MODEL:
            return
        tool_calls = self._tool_calls
        self._since_tool += 1
        self._wants_tools += call.requests_tools
        if call.requests_tools and self._wants_tools >= _CALLS_WITHOUT_TOOLS:
            self._doubt("no_tool_results", step, lambda: self._tool_calls == tool_calls)
        if step.dropped_attributes:
            return  # that is the blind spot, and has its own remedy
        if call.prompt.has_gaps and not tool_calls:
            self._doubt("no_content", step, lambda: not self._tool_calls)
            return
        recorded = news.recorded
        if recorded.output and recorded.prompt:
            return
        in_a_row = self._since_tool >= _CALLS_WITHOUT_TOOLS
        needs_prompt = step.root or in_a_row
        # Tool calls tell enough, unless a lone call needs its content to be joined to the next.
        needed = in_a_row or (step.root and not step.identity.conversation)

        def still_lacking() -> bool:
            has_content = recorded.output and (recorded.prompt or not needs_prompt)
            return not has_content and (needed or not self._tool_calls)

        if still_lacking():
            self._doubt("no_content", step, still_lacking)

    def add_tool_call(self, step: Step, news: ToolNews) -> None:
        call = news.call
        if news.source is Source.SPAN and (call.arguments is not None or call.state is not None):
            self._has_arguments = True
        if not news.is_first:
            return
        self._tool_calls += 1
        self._since_tool = 0
        self._wants_tools = 0
        if news.source is Source.SPAN:
            self._add_tool_span(step, news)
        elif news.source is Source.HISTORY:
            if not call.has_result or call.arguments is None:
                self._count("no_content", step.dialect)
        elif not call.has_result and step.model is not None and step.model.text is None:
            self._count("no_content", step.dialect)

    def add_refused_call(self) -> None:
        """A guard kept a call from running, so no result of it is missing."""
        self._since_tool = 0
        self._wants_tools = 0

    def add_unread(self, step: Step) -> None:
        """Hear of a span that shows work. Beside calls that were read, it is only a wrapper or a detail."""
        is_answer_without_order = step.tool and step.tool.result is not None and step.tool.arguments is None
        if step.unread and not self._has_model_calls:
            self._doubt("unknown_dialect", step, lambda: not self._has_model_calls)
        elif not (self._has_model_calls or self._tool_calls):
            self._doubt("no_steps", step, lambda: not (self._has_model_calls or self._tool_calls))
        elif is_answer_without_order and self._since_tool >= _CALLS_WITHOUT_TOOLS:
            # Agents that only talk are compared by what each was told, as well as by what it answered.
            self._count("no_content", step.dialect)

    def settle(self) -> None:
        """Nothing more is expected."""
        while self._doubts:
            self._settle_oldest()

    def _add_tool_span(self, step: Step, news: ToolNews) -> None:
        self._add_step(step)
        recorded = news.recorded
        if not recorded.output:
            self._doubt("no_content", step, lambda: not recorded.output)
        elif not self._has_arguments and self._tool_calls >= _CALLS_WITHOUT_TOOLS:
            # Some tools take no arguments, but seldom all of an agent's.
            self._doubt("no_content", step, lambda: not self._has_arguments)

    def _add_step(self, step: Step) -> None:
        self._counters.add_step(step.dialect)
        if step.dropped_attributes:
            self._count("dropped_attributes", step.dialect)

    def _count(self, reason: str, dialect: str | None) -> None:
        self._counts[reason] = self._counts.get(reason, 0) + 1
        self._counters.add_blind_spot(reason, dialect)
        self._counters.task(self._names.service, self._names.task_type).blind[reason] += 1

    def _doubt(self, reason: str, step: Step, still_lacking: Callable[[], bool]) -> None:
        self._doubts.append(_Doubt(reason, step.dialect, still_lacking))
        if len(self._doubts) > _DOUBTS:
            self._settle_oldest()

    def _settle_oldest(self) -> None:
        doubt = self._doubts.pop(0)
        if doubt.still_lacking():
            self._count(doubt.reason, doubt.dialect)
