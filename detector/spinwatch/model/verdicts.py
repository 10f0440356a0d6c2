"""A verdict that comes apart from its run, and the answer that its sender gets."""

from __future__ import annotations

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from spinwatch.errors import UserError
from spinwatch.model.gate import Reason
from spinwatch.model.steps import Evaluation

OVERALL = "overall"
"""The name of an evaluation that judges the run in every respect."""

Fate = Literal["taken", "known", "no_verdict", "no_type", "unknown_run", "several_runs"]
"""`known` is a row of a file that was taken before."""

VERDICTS_PATH = "/v1/verdicts"
VERDICTS_PER_REQUEST = 1_000

_MAX_NAME_CHARS = 200
_DIGITS = {"trace": 32, "span": 16}
_PROBLEMS = {
    "no_verdict": "it says neither pass nor fail; a score needs --pass-mark, and a label of your own gate.fail_labels "
    "or gate.pass_labels",
    "no_type": "the evaluator's type is not declared; give --type human, deterministic or llm_judge, or set it in a "
    "type column, as evaluator_type, or under [evaluators.NAME]",
    "unknown_run": "no such run is in the history: it may be past history.max_age_days or with another receiver; "
    "if it is still going, the verdict waits for it",
    "several_runs": "the trace has several runs; name a span of the one that is meant",
}


class LateVerdict(Struct, frozen=True, omit_defaults=True):
    """An evaluation that comes apart from its run."""

    evaluation: Evaluation
    # For a row of a file: a digest of it, so that it is taken only once.
    row: int | None = None
    # Whether it has no time of its own, and so follows all that is known of its run when it arrives.
    just_given: bool = False


class VerdictRequest(Struct, frozen=True):
    """What `spinwatch verdict` posts to a receiver."""

    verdicts: Annotated[list[LateVerdict], Meta(max_length=VERDICTS_PER_REQUEST)]
    # Whether no other receiver will be asked, so that a verdict with no run here is unmatched.
    last: bool = True

    def __post_init__(self) -> None:
        for verdict in self.verdicts:
            evaluation = verdict.evaluation
            sizes = ((evaluation.trace_id, 128), (evaluation.span_id, 64), (verdict.row or 0, 63))
            if not all(0 <= number < 2**bits for number, bits in sizes):
                raise ValueError("an id is out of range")
            names = (evaluation.name, evaluation.label, evaluation.evaluator_type, evaluation.evaluator_id)
            for name in filter(None, (*names, evaluation.evaluator_model)):
                if len(name) > _MAX_NAME_CHARS or re.search(r"[\x00-\x1f\x7f-\x9f]", name):
                    raise ValueError("a name is too long, or holds a control character")


class Answer(Struct, frozen=True, kw_only=True):
    """What became of a late verdict, and the gate's decision on its run afterwards."""

    fate: Fate
    # The run's id as text. This and the rest are None if no run was found.
    run: str | None = None
    reason: Reason | None = None
    explanation: str | None = None
    # The entry that stands, or the one that has just been withdrawn.
    entry_id: str | None = None
    change: Literal["entry", "withdrawn"] | None = None

    @property
    def problem(self) -> str | None:
        """Why the verdict could not be used."""
        return _PROBLEMS.get(self.fate)


def parse_id(given: str | int, kind: Literal["trace", "span"]) -> int:
    """In hex, with or without `0x` and a UUID's dashes. Backends such as Jaeger leave out leading zeros."""
    digits = _DIGITS[kind]
    text = f"{given:x}" if isinstance(given, int) else str(given).strip().lower().removeprefix("'").removeprefix("0x")
    if re.fullmatch(r"\w{8}(?:-\w{4}){3}-\w{12}", text):
        text = text.replace("-", "")
    if re.fullmatch(r"\d(?:[.,]\d+)?e\+\d+", text):
        raise UserError(f"the {kind} id {text!r} was turned into a number by a spreadsheet; format its column as text")
    if not re.fullmatch(rf"[0-9a-f]{{1,{digits}}}", text) or not int(text, 16):
        raise UserError(f"{str(given)[:40]!r} is not a {kind} id of {digits} hex digits")
    return int(text, 16)
