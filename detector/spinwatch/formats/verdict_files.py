"""Verdicts in a file: Spinwatch's own columns, Phoenix's annotations and Langfuse's scores."""

from __future__ import annotations

import math
import re
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.errors import UserError
from spinwatch.formats.tables import OnBadRow, Row, read_rows
from spinwatch.model.actions import RunId
from spinwatch.model.steps import Evaluation
from spinwatch.model.verdicts import OVERALL, LateVerdict, parse_id
from spinwatch.text.basics import clip, digest, label, stable_id

# The columns of each field. The first that is not blank counts.
_TRACE = ("trace_id", "context.trace_id", "subject.trace_id", "trace", "run_id", "run")
_SPAN = ("span_id", "context.span_id", "observation_id")
_CONVERSATION = ("conversation", "session_id")
_NAME = ("annotation_name", "name", "evaluation", "check")
_VERDICT = ("verdict", "passed", "pass", "success", "outcome")
_LABEL = ("label", "result.label", "string_value")
_SCORE = ("score", "result.score", "value")
_BY = ("by", "evaluator_id", "evaluator", "reviewer", "annotator", "author_user_id")
_TYPE = ("evaluator_type", "type", "annotator_kind")
_MODEL = ("evaluator_model", "model", "metadata.model")
_EXPLANATION = ("explanation", "result.explanation", "comment", "note")
_TIME = ("time", "updated_at", "timestamp", "created_at")

_TYPES = {
    "human": "human",
    "person": "human",
    "deterministic": "deterministic",
    "code": "deterministic",
    "llm_judge": "llm_judge",
    "llm": "llm_judge",
}
# Langfuse's. A score from its `API` may be anyone's.
_TYPE_OF_SOURCE = {"annotation": "human", "eval": "llm_judge"}
# True is a pass only for a question that is known to ask whether the work was good. "is_spam" is not.
_ASKS_IF_GOOD = re.compile(
    r"(?:is_|was_|task_|answer_|user_|tests?_)?(?:correct(?:ness)?|pass(?:ed)?|success(?:ful)?|ok|helpful(?:ness)?"
    r"|valid|accura(?:te|cy)|(?:re)?solved|approved|accepted|thumbs(?:_up)?|feedback|overall)"
)
_DAY_AND_MONTH = re.compile(r"(\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d)\b,?(.*)")
_MONTH_BY_NAME = re.compile(r"(\d\d?)[ -]([A-Za-z]{3})[a-z]*[ -](.*)")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCKS = ("", "%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_YEAR_2001 = 1e9
_DAY = 86_400
_DAYS_BEFORE_1970 = 25_569
_MAX_EXPLANATION_CHARS = 4_000


class Defaults(Struct, frozen=True, kw_only=True):
    """What the command line says of the rows that do not say it themselves."""

    name: str | None = None
    by: str | None = None
    evaluator_type: str | None = None
    model: str | None = None
    pass_mark: float | None = None
    lower_is_better: bool | None = None
    held_out: bool = False


def read_verdicts(path: Path, defaults: Defaults, now: float, on_bad_row: OnBadRow) -> list[tuple[str, LateVerdict]]:
    """Each usable row's place and verdict, the oldest first. A row with no time is given `now`."""
    rows = read_rows(path, on_bad_row)
    _check_columns(path, rows)
    verdicts = []
    seen: Counter[str] = Counter()
    for row in rows:
        try:
            verdict = verdict_of(row, defaults)
        except UserError as error:
            on_bad_row(UserError(f"{row.place}: {str(error).removeprefix(f'{row.place}: ')}"))
            continue
        # A row is known by what it says, so a file that was sorted, extended or saved again gives the same digests.
        said = _content_id(verdict.evaluation)
        seen[said] += 1
        verdicts.append((row.place, replace(verdict, row=digest(f"{said} {seen[said]}") >> 1)))
    verdicts.sort(key=lambda each: each[1].evaluation.time)
    return [(place, given_by(verdict, now)) for place, verdict in verdicts]


def given_by(verdict: LateVerdict, now: float) -> LateVerdict:
    """A verdict from the future could never be corrected."""
    if verdict.evaluation.time < now:
        return verdict
    return replace(verdict, evaluation=replace(verdict.evaluation, time=now), just_given=True)


def verdict_of(row: Row, defaults: Defaults) -> LateVerdict:
    """Its time is infinite if the row has none."""
    trace_id, span_id, conversation = _target(row)
    name = label(_first(row, _NAME) or defaults.name) or OVERALL
    model = label(_first(row, _MODEL) or defaults.model)
    evaluator_type = _evaluator_type(row) or defaults.evaluator_type or ("llm_judge" if model else None)
    # In Phoenix, `user_id` is the annotator. In Langfuse, it is whom the agent served.
    by = _first(row, (*_BY, "user_id", "identifier") if "annotator_kind" in row else _BY) or defaults.by
    said, score = _outcome(row, name, defaults)
    explanation = _first(row, _EXPLANATION)
    authored_by_agent = _flag(row, "authored_by_agent")
    held_out = _flag(row, "held_out")
    evaluation = Evaluation(
        name=name,
        time=_time(_first(row, _TIME)),
        trace_id=trace_id,
        span_id=span_id,
        score=score,
        label=label(said),
        explanation=explanation and clip(explanation, _MAX_EXPLANATION_CHARS).encode(errors="replace").decode(),
        evaluator_type=evaluator_type,
        evaluator_id=label(by),
        evaluator_model=model if evaluator_type == "llm_judge" else None,
        authored_by_agent=authored_by_agent is True,
        held_out=authored_by_agent is False or (defaults.held_out if held_out is None else held_out),
        pass_mark=_number(row.text("pass_mark")) if row.has("pass_mark") else defaults.pass_mark,
        lower_is_better=row.flag("lower_is_better") if row.has("lower_is_better") else defaults.lower_is_better,
        conversation=conversation,
    )
    return LateVerdict(evaluation)


def _content_id(row: Evaluation) -> str:
    """The journal stores a digest of this, so it must not change."""
    target = row.name, row.time, row.trace_id, row.span_id
    outcome = row.score, row.label, None, False
    evaluator = row.evaluator_type, row.evaluator_id, row.evaluator_model, row.authored_by_agent
    content = stable_id(*target, *outcome, *evaluator, row.pass_mark, row.lower_is_better, None, row.conversation)
    return f"{content} held out" if row.held_out else content


def _flag(row: Row, column: str) -> bool | None:
    return row.flag(column) if _first(row, (column,)) else None


def _check_columns(path: Path, rows: list[Row]) -> None:
    """A file of another kind gets one message, and not one for each row."""
    wanted = {"trace_id": (*_TRACE, *_SPAN, *_CONVERSATION, "subject"), "verdict": (*_VERDICT, *_LABEL, *_SCORE)}
    for name, columns in wanted.items():
        if rows and not any(column in row for row in rows for column in columns):
            raise UserError(f"{path}: has no {name} column; see spinwatch verdict --help")


def _first(row: Row, columns: tuple[str, ...]) -> str | None:
    """Tables write a missing value in several ways."""
    texts = (row.text(column) for column in columns if row.has(column))
    return next((text for text in texts if text.lower() not in ("nan", "null", "none", "n/a", "\\n")), None)


def _target(row: Row) -> tuple[int, int, str | None]:
    """The trace, the span and the conversation that a row names."""
    subject = {_first(row, ("subject.kind",)): _first(row, ("subject.id",))}
    trace = _first(row, _TRACE) or subject.get("trace")
    span = _first(row, _SPAN) or subject.get("observation")
    conversation = _first(row, _CONVERSATION) or subject.get("session")
    if not (trace or span or conversation):
        raise UserError("trace_id is blank")
    span_id = parse_id(span, "span") if span else 0
    if trace is None:
        return 0, span_id, None if span else label(conversation)
    run = RunId.parse(trace) or RunId(parse_id(trace, "trace"))
    return run.trace_id, span_id or run.job_id, None


def _evaluator_type(row: Row) -> str | None:
    given = _first(row, _TYPE)
    if given is None:
        return _TYPE_OF_SOURCE.get((_first(row, ("source",)) or "").lower())
    word = re.sub(r"[ -]", "_", given.lower())
    if word not in _TYPES:
        raise UserError(f"the evaluator's type is {given[:40]!r}; write human, deterministic or llm_judge")
    return _TYPES[word]


def _outcome(row: Row, name: str, defaults: Defaults) -> tuple[str | None, float | None]:
    """The label and the score."""
    said = _first(row, _LABEL)
    value = _first(row, _SCORE)
    kind = (_first(row, ("data_type",)) or "").lower()
    if column := next((each for each in _VERDICT if _first(row, (each,))), None):
        said = row.text(column)
        with suppress(UserError):  # it may be a label that the settings know
            said = "pass" if row.flag(column) else "fail"
    elif kind == "categorical":
        return said or value, None  # its number only stands for the category
    elif kind in ("text", "correction"):
        raise UserError(f"a score of the type {kind} says neither pass nor fail")
    elif (said or value or "").lower() in ("true", "false") or (kind == "boolean" and value):
        is_true = (said or "").lower() == "true" or (value or "").lower() in ("true", "1", "1.0")
        asks_if_good = _ASKS_IF_GOOD.fullmatch(re.sub(r"[ -]", "_", name.lower())) and not defaults.lower_is_better
        verdict = "pass" if is_true else "fail"
        return verdict if asks_if_good else None, float(is_true)
    if said is None and value is None:
        raise UserError("has no verdict, label or score")
    return said, None if value is None else _number(value)


def _number(text: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise UserError(f"the comma in {text} may mark thousands or decimals; write the number with a point")
    try:
        number = float(text.removesuffix("%").replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise UserError(f"{text[:40]!r} is not a number")
    return number / 100 if text.endswith("%") else number


def _time(text: str | None) -> float:
    """A time with no zone is in UTC."""
    if text is None:
        return math.inf
    if re.fullmatch(r"\d{10}(?:\d{3}){0,3}(?:\.\d+)?", text):
        seconds = float(text)
        while seconds >= 1_000 * _YEAR_2001:  # milliseconds, microseconds or nanoseconds
            seconds /= 1_000
        return seconds
    if re.fullmatch(r"\d{5}(?:[.,]\d+)?", text):  # a spreadsheet's count of days
        return round((float(text.replace(",", ".")) - _DAYS_BEFORE_1970) * _DAY, 0)
    try:
        moment = datetime.fromisoformat(_in_iso_form(text.removesuffix(" UTC")))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        raise UserError(f"the time {text[:40]!r} cannot be read; write it as 2027-01-31 14:30") from None


def _in_iso_form(text: str) -> str:
    """A spreadsheet writes dates in its user's order."""
    if (named := _MONTH_BY_NAME.fullmatch(text)) and named[2].lower() in _MONTHS:
        text = f"{named[1]}.{_MONTHS.index(named[2].lower()) + 1}.{named[3]}"
    parts = _DAY_AND_MONTH.fullmatch(text)
    if parts is None:
        return text.replace("/", "-")
    day = int(parts[1])
    month = int(parts[3])
    year = parts[4] if len(parts[4]) == 4 else f"20{parts[4]}"
    if month > 12:
        day = int(parts[3])
        month = int(parts[1])
    elif parts[2] != "." and day <= 12 and day != month:
        raise UserError(f"in the time {text[:40]!r}, the day or the month may be first; write it as 2027-01-31 14:30")
    for clock in _CLOCKS:
        with suppress(ValueError):
            time_of_day = datetime.strptime(parts[5].strip(), clock).time()  # noqa: DTZ007 - it has no date
            return f"{year}-{month:02}-{day:02}T{time_of_day}"
    raise ValueError(text)
