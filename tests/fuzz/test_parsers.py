"""Any input gives a result or a clear refusal. `--hypothesis-profile=thorough` searches for longer."""

import json
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from spinwatch import assess_reflection
from spinwatch.analysis.comparison import read_results
from spinwatch.errors import UserError
from spinwatch.formats.batch import Batch
from spinwatch.model.spans import SpanEvent
from tests.dialects.captures import CAPTURES
from tests.reflections.test_assessment import record
from tests.scan.test_formats import FORMS
from tests.support.judging import capture_files, judge_batch, read
from tests.support.traces import EVALUATION, evaluation, healthy

AWKWARD = [
    "",
    "\ud800",
    "NaN",
    "-1",
    "1e999",
    "9" * 5_000,
    "²",
    "[" * 3_000,
    '{"a":' * 3_000,
    "\x1b[2J",
    "null",
    "tool",
    "user",
]
leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.sampled_from(AWKWARD)
keys = st.sampled_from(["role", "parts", "content", "type", "text", "id", "name", "tool_calls", "data", "result", "0"])
values = st.recursive(
    leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4), max_leaves=8
)
# One short run in each dialect's shape.
SHAPES = [read(*capture_files(name)) for name in CAPTURES if name.endswith("/loop.otlp.jsonl.gz")]


def changed_somewhere(value, data):
    """`value` with one part, at any depth and also inside JSON text, replaced by anything."""
    if isinstance(value, str) and value[:1] in ("[", "{") and data.draw(st.integers(0, 9)):
        with suppress(ValueError, RecursionError):
            return json.dumps(changed_somewhere(json.loads(value), data))
    if isinstance(value, dict | list) and value and data.draw(st.integers(0, 14)):
        key, copy = (
            data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value)))),
            value.copy(),
        )
        copy[key] = changed_somewhere(value[key], data)
        return copy
    return data.draw(values)


def assert_reportable(batch):
    scan = judge_batch(batch, content={"capture": True})
    assert json.dumps(
        [scan.runs, [event.to_dict() for event in scan.events]], allow_nan=False, ensure_ascii=False
    ).encode()
    assert all(run["input_tokens"] >= 0 for run in scan.runs)


@given(st.integers(0, len(SHAPES) - 1), st.data())
def test_any_attribute_of_any_dialect_may_hold_anything(shape, data):
    spans = list(SHAPES[shape].spans[:14])
    for _ in range(6 if spans else 0):
        index = data.draw(st.integers(0, len(spans) - 1))
        if isinstance(attributes := changed_somewhere(dict(spans[index].attributes), data), dict):
            spans[index] = replace(spans[index], attributes=attributes)
    assert_reportable(Batch(spans, SHAPES[shape].logs))


@given(
    st.lists(
        st.fixed_dictionaries(
            {"score": leaves}, optional=dict.fromkeys(["label", "mark", "why", "by", "lower"], values)
        ),
        max_size=12,
    )
)
def test_an_evaluation_may_hold_anything(rounds):
    trace = healthy(12)
    for index, fields in enumerate(rounds):
        step = trace.steps[2 * index + 1]
        trace.steps[2 * index + 1] = replace(step, events=(SpanEvent(EVALUATION, step.end, evaluation(**fields)),))
    assert_reportable(Batch(trace.spans))


def assert_read_or_refused(folder, data):
    (folder / "input").write_bytes(data)
    with suppress(UserError):
        assert_reportable(read(folder / "input"))


SAVED = {name: data.encode() if isinstance(data := make(), str) else data for name, make in FORMS.items()}


@given(st.sampled_from(sorted(SAVED)), st.data())
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, form, data):
    damaged = bytearray(SAVED[form])
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(damaged)))
        damaged[start : start + data.draw(st.sampled_from([0, 1, 9, 9_999]))] = data.draw(st.binary(max_size=4))
    assert_read_or_refused(tmp_path_factory.getbasetemp(), bytes(damaged))


@given(st.sampled_from(["one document", "Jaeger", "console exporter"]), st.data())
def test_any_field_of_a_json_format_may_hold_anything(tmp_path_factory, form, data):
    document, _ = json.JSONDecoder().raw_decode(SAVED[form].decode())
    assert_read_or_refused(tmp_path_factory.getbasetemp(), json.dumps(changed_somewhere(document, data)).encode())


@given(st.data())
def test_a_record_may_hold_anything(data):
    with suppress(UserError):
        assert assess_reflection(changed_somewhere(record(), data)).next_action


@given(st.lists(st.lists(st.sampled_from([*AWKWARD, "1", "true", '"', "\0", "1,000"]), max_size=4), max_size=3))
def test_a_table_may_hold_anything(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "table"
    path.write_bytes(
        "\n".join(["task_id,success,attempts,tokens", *map(",".join, rows)]).encode(errors="surrogatepass")
    )
    with suppress(UserError):
        assert all(each.attempts >= 0 for each in read_results(path).values())
