"""What backends export gives the same loop as OTLP, and one odd part costs only that part."""

import base64
import gzip
import json
from datetime import UTC, datetime

import pytest

from spinwatch.errors import UserError
from tests.support import otlp
from tests.support.judging import judge_batch, read
from tests.support.traces import START, loop

TRACE = "0af7651916cd43dd8448eb211c80319c"
ROOT = f"{1:016x}"
# Each span's id, kind and start.
SPANS = [(ROOT, "AGENT", START), *((f"{at + 1:016x}", ("TOOL", "LLM")[at % 2], START + at) for at in range(1, 17))]
ARGUMENTS = '{"order": "A-1"}'
RESULT = "Error: the order's id must be a number"


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def end_of(kind, start):
    return start + (30 if kind == "AGENT" else 0.5)


def phoenix(span_id, kind, start):
    attributes = {"LLM": {"llm": {"token_count": {"prompt": 100}}}, "TOOL": {"input.value": ARGUMENTS}, "AGENT": {}}
    return {
        "name": "refund",
        "context": {"trace_id": TRACE, "span_id": span_id},
        "span_kind": kind,
        "parent_id": None if kind == "AGENT" else ROOT,
        "start_time": iso(start),
        "end_time": iso(end_of(kind, start)),
        "status_code": "OK",
        "attributes": attributes[kind] | ({"output.value": RESULT} if kind == "TOOL" else {}),
    }


def frame_row(*span):
    row = phoenix(*span)
    columns = {f"{group}.{key}": value for group in ("context", "attributes") for key, value in row.pop(group).items()}
    return row | columns | {"start_time": span[2] * 1_000, "end_time": end_of(*span[1:]) * 1_000}


def by_columns(rows):
    names = {name for row in rows for name in row}
    return {name: {str(index): row.get(name) for index, row in enumerate(rows)} for name in names}


def langfuse(span_id, kind, start):
    return {
        "id": f"observation-{span_id}",
        "traceId": TRACE,
        "parentObservationId": None if kind == "AGENT" else f"observation-{ROOT}",
        "type": "GENERATION" if kind == "LLM" else kind,
        "name": "refund",
        "startTime": iso(start).removesuffix("+00:00").replace("T", " "),
        "endTime": iso(end_of(kind, start)),
        "input": json.loads(ARGUMENTS) if kind == "TOOL" else None,
        "output": RESULT if kind == "TOOL" else None,
        "usageDetails": {"input": 40, "input_cached_tokens": 60} if kind == "LLM" else {},
    }


def mlflow(span_id, kind, start):
    def encoded(hex_id):
        return base64.b64encode(bytes.fromhex(hex_id)).decode()

    attributes = {
        "LLM": {"mlflow.chat.tokenUsage": '{"input_tokens": 100}'},
        "TOOL": {"mlflow.spanInputs": ARGUMENTS, "mlflow.spanOutputs": json.dumps(RESULT)},
        "AGENT": {},
    }
    return {
        "trace_id": encoded(TRACE),
        "span_id": encoded(span_id),
        "parent_span_id": None if kind == "AGENT" else encoded(ROOT),
        "name": "refund",
        "start_time_unix_nano": int(start * 1e9),
        "end_time_unix_nano": int(end_of(kind, start) * 1e9),
        "status": {"code": "STATUS_CODE_OK", "message": ""},
        "attributes": {"mlflow.spanType": json.dumps(kind), **attributes[kind]},
    }


def rows(shape):
    return [shape(*span) for span in SPANS]


EXPORTS = {
    "Phoenix page": {"data": rows(phoenix), "next_cursor": None},
    "Phoenix array": rows(phoenix),
    "Phoenix data frame": rows(frame_row),
    "Phoenix data frame by columns": by_columns(rows(frame_row)),
    "Langfuse page": {"data": rows(langfuse), "meta": {}},
    "Langfuse download": {"trace": {"id": TRACE, "name": "refund"}, "observations": rows(langfuse)},
    "Langfuse trace with no root": {
        "name": "refund",
        "observations": [row | {"parentObservationId": None} for row in rows(langfuse)[1:]],
    },
    "MLflow trace": {"info": {}, "data": {"spans": rows(mlflow)}},
    "MLflow search": [{"trace_id": f"tr-{TRACE}", "spans": rows(mlflow)}],
    "MLflow search by columns": by_columns([{"trace_id": f"tr-{TRACE}", "spans": rows(mlflow)}]),
}


def scanned(folder, document):
    (folder / "export").write_text(json.dumps(document))
    return judge_batch(read(folder / "export")).run


@pytest.mark.parametrize("export", EXPORTS)
def test_each_export_gives_the_loop_and_its_counts(tmp_path, export):
    run = scanned(tmp_path, EXPORTS[export])
    assert (run["trace_id"], run["task_type"]) == (TRACE, "refund")
    assert (run["model_calls"], run["tool_calls"], run["input_tokens"]) == (8, 8, 800)
    assert run["findings"]


def test_a_bad_row_costs_that_row(tmp_path, capsys):
    bad = phoenix(f"{99:016x}", "LLM", START) | {"start_time": "yesterday"}
    assert scanned(tmp_path, {"data": [bad, *rows(phoenix)]})["model_calls"] == 8
    assert "left out 1" in capsys.readouterr().out


@pytest.mark.parametrize(
    "odd",
    [None, 7, {"key": None}, {"key": 7}, {"key": "a", "value": "bare"}, {"key": "a", "value": {"stringValue": {}}}],
    ids=str,
)
def test_an_odd_attribute_costs_that_attribute(tmp_path, odd):
    request = otlp.request(loop().spans)
    request["resourceSpans"][0]["scopeSpans"][0]["spans"][1]["attributes"].append(odd)
    assert scanned(tmp_path, request)["tool_calls"] == 8


@pytest.mark.parametrize("odd", [{"name": None}, {"traceId": None}, {"status": 7}, {"events": [None]}], ids=str)
def test_an_odd_span_costs_no_other(tmp_path, odd):
    request = otlp.request(loop().spans)
    request["resourceSpans"][0]["scopeSpans"][0]["spans"][0] |= odd
    assert scanned(tmp_path, request)["tool_calls"] == 8


@pytest.mark.parametrize(
    "data",
    [b"\n\0" * 2**21, b'{"resourceSpans": [' + b"{}," * 2**21 + b"{}]}"],
    ids=["protobuf", "JSON"],
)
def test_millions_of_tiny_parts_are_refused(tmp_path, data):
    (tmp_path / "input").write_bytes(gzip.compress(data))
    with pytest.raises(UserError, match="too small to be telemetry"):
        read(tmp_path / "input")
