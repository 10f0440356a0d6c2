"""Notice a schedule or a queue that runs one failing job again and again."""

from __future__ import annotations

from msgspec import Struct

from spinwatch.bounded import BoundedDict
from spinwatch.model.steps import ModelCall
from spinwatch.signals.base import Observation, Repeat
from spinwatch.signals.repetition.features import CallFeatures, RerunFeatures
from spinwatch.signals.repetition.weights import Weights, weigh
from spinwatch.text.basics import digest
from spinwatch.text.masking import mask, without_digits

_JOBS = 2_000
# A daily job still counts.
_MAX_PAUSE_SECONDS = 25 * 3_600
_MASKED_CHARS = 200


class PathDigest(Struct):
    """Digests of what one agent was asked and did. Only numbers go into `hash`, so every process agrees."""

    # Whether the span of the latest attempt has an error status, and its tool. None stands for the model.
    failed: bool = False
    last_tool: str | None = None
    # Of all steps, or None once one is unknown. The last call is apart, since a hand-off gives its reason there.
    steps: int | None = 0
    last_call: int = 0
    # Of the steps up to the first attempt, and of the last reply.
    opening: int | None = None
    answer: int | None = 0

    @property
    def with_answer(self) -> int | None:
        return None if self.steps is None or self.answer is None else hash((self.steps, self.answer))

    @property
    def failure(self) -> int:
        """Equal for paths that took the same steps to the same error. 0 for any other path."""
        return hash((self.steps, self.last_call)) if self.failed and self.steps is not None else 0

    def add_model_call(self, call: ModelCall) -> None:
        if call.prompt.turn is not None and self.steps is not None:
            # A schedule may put the time or a count of deliveries at the start. The calls tell one job from another.
            text = call.prompt.user_text or ""
            request = digest(f"{without_digits(mask(text[:_MASKED_CHARS]))!r}{text[_MASKED_CHARS:]}")
            self.steps = hash((self.steps, request, call.prompt.attachments or 0))
        if not call.requests_tools:
            self.answer = None if call.text is None else digest(call.text)

    def add_attempt(self, attempt: CallFeatures, *, failed: bool) -> None:
        self.failed = failed
        self.last_tool = attempt.tool
        if self.steps is not None:
            self.opening = self.opening or hash((self.steps, attempt.call))
            self.steps = hash((self.steps, self.last_call, attempt.outcome))
        self.last_call = attempt.call


class _Failure(Struct, frozen=True, gc=False):
    """The latest run that began in one way and failed."""

    steps: int
    end: float
    times: int


class Reruns:
    """Failed runs, by their task type and by how they began."""

    def __init__(self) -> None:
        self._failures: BoundedDict[int, _Failure] = BoundedDict(_JOBS)

    def add(self, task: tuple[str, str], path: PathDigest, run: Observation, weights: Weights) -> Repeat | None:
        """Note a finished run. A run that begins alike and takes another path ends the series."""
        if path.opening is None or path.steps is None:
            return None
        key = hash((task, path.opening))
        before = self._failures.pop(key, None)
        if not path.failed:
            return None
        times = 1
        if before is not None and before.steps == path.steps and 0 <= run.start - before.end <= _MAX_PAUSE_SECONDS:
            times += before.times
        self._failures.put(key, _Failure(path.steps, run.end, times))
        return weigh(RerunFeatures(tool=path.last_tool, times=times), run.settings, weights) if times > 1 else None
