"""A digest of all that an agent was asked and did. Agents whose digests are equal took the same path."""

from __future__ import annotations

from spinwatch.model.steps import ModelCall
from spinwatch.text.masking import mask

# Of a request this much is masked, since a schedule may put the time in it. The rest counts as it is.
_MASKED_CHARS = 200


class PathDigest:
    """One agent's requests, calls and outcomes so far."""

    __slots__ = ("_answer", "_last_call", "failed", "last_tool", "opening", "steps")

    def __init__(self, *, failed: bool = False) -> None:
        # Whether the span of the latest attempt has an error status, and its tool. None stands for the model.
        self.failed = failed
        self.last_tool: str | None = None
        # A digest of all steps, or None once one is unknown; and of the first request or call.
        self.steps: int | None = 0
        self.opening: int | None = None
        self._last_call = 0
        self._answer: int | None = 0

    @property
    def with_answer(self) -> int | None:
        """The steps and the last reply. The last call's arguments are left out: a hand-off gives its reason there."""
        return None if self.steps is None or self._answer is None else hash((self.steps, self._answer))

    def add_model_call(self, call: ModelCall) -> None:
        if call.prompt.turn is not None:
            text = call.prompt.user_text or ""
            self._add((mask(text[:_MASKED_CHARS]), text[_MASKED_CHARS:], call.prompt.attachments))
        if not call.requests_tools:
            self._answer = None if call.text is None else hash(call.text)

    def add_outcome(self, tool: str | None, call: int, outcome: int, *, failed: bool) -> None:
        self.failed = failed
        self.last_tool = tool
        if self.opening is None and tool is not None:
            self.opening = call
        if self.steps is not None:
            self.steps = hash((self.steps, self._last_call, outcome))
        self._last_call = call

    def lose_track(self) -> None:
        self.steps = None

    def _add(self, request: object) -> None:
        if self.opening is None:
            self.opening = hash(request)
        if self.steps is not None:
            self.steps = hash((self.steps, request))
