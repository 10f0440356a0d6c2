"""Files as people save them give the same result as the clean file."""

import gzip
import json
import random

import pytest
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from spinwatch.errors import UserError
from spinwatch.model.spans import span_hex, trace_hex
from spinwatch.scan import documents
from spinwatch.scan.sources import Sources
from tests.support import otlp
from tests.support.judging import Host, judge, judge_batch, read
from tests.support.traces import healthy, loop

LOOP, FINE = loop(name="客服"), healthy()
LOOP.score_run(label="fail", by="human")
REQUESTS = [otlp.request(LOOP.spans), otlp.request(FINE.spans)]
BOTH = otlp.request([*LOOP.spans, *FINE.spans])
CLEAN = judge(LOOP, FINE).runs


def lines(requests=REQUESTS, end="\n", **options):
    return "".join(json.dumps(each, ensure_ascii=False, **options) + end for each in requests)


def shuffled():
    spans = [*LOOP.spans, *FINE.spans]
    return lines([otlp.request([span]) for span in [spans[3], *random.Random(1).sample(spans, len(spans))]])


def jaeger():
    def tags(attributes):
        return [{"key": key, "value": value} for key, value in attributes.items()]

    def one(span):
        parents = [{"refType": "CHILD_OF", "traceID": trace_hex(span.trace_id), "spanID": span_hex(span.parent_id)}]
        events = [(event.time, {"event": event.name, **event.attributes}) for event in span.events]
        return {
            "traceID": trace_hex(span.trace_id),
            "spanID": span_hex(span.span_id),
            "operationName": span.name,
            "references": parents if span.parent_id else [],
            "startTime": round(span.start * 1e6),
            "duration": round((span.end - span.start) * 1e6),
            "tags": tags(span.attributes),
            "logs": [{"timestamp": round(time * 1e6), "fields": tags(fields)} for time, fields in events],
            "processID": "p1",
        }

    processes = {"p1": {"serviceName": "shop", "tags": []}}
    return json.dumps(
        {"data": [{"spans": list(map(one, each.spans)), "processes": processes} for each in (LOOP, FINE)]}
    )


def console():
    written = []
    out = type("Out", (), {"write": staticmethod(written.append), "flush": staticmethod(lambda: None)})
    with Host(processors=[SimpleSpanProcessor(ConsoleSpanExporter(out=out))]) as host:
        host.play(LOOP, FINE)
    return "".join(written)


FORMS = {
    "lines": lines,
    "one document": lambda: json.dumps(BOTH),
    "pretty": lambda: lines(indent=2),
    "concatenated": lambda: lines(end=""),
    "array": lambda: json.dumps(REQUESTS),
    "pretty array": lambda: json.dumps(REQUESTS, indent=1),
    "BOM": lambda: lines().encode("utf-8-sig"),
    "UTF-16": lambda: lines(end="\r\n").encode("utf-16"),
    "UTF-16 big-endian without BOM": lambda: lines().encode("utf-16-be"),
    "CRLF and blank lines": lambda: "\r\n" + lines(end="\r\n\r\n"),
    "gzip": lambda: gzip.compress(lines().encode()),
    "gzip members": lambda: b"".join(gzip.compress(lines([each]).encode()) for each in REQUESTS),
    "upper-case ids": lambda: lines(otlp.with_ids(REQUESTS, str.upper)),
    "base64 ids": lambda: lines(otlp.with_ids(REQUESTS, otlp.base64_id)),
    "any order, with a repeat": shuffled,
    "protobuf": lambda: otlp.protobuf(BOTH),
    "length-prefixed": lambda: b"".join(len(data).to_bytes(4) + data for data in map(otlp.protobuf, REQUESTS)),
    "Jaeger": jaeger,
    "console exporter": console,
}


@pytest.fixture
def saved(tmp_path):
    def save(data, name="traces"):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return tmp_path / name

    return save


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_result(saved, form):
    assert judge_batch(read(saved(FORMS[form]()))).runs == CLEAN


def test_a_folder_is_read_and_other_files_in_it_are_named(saved, tmp_path, capsys):
    saved(lines(REQUESTS[:1]), "a.json")
    saved(otlp.protobuf(REQUESTS[1]), "b.pb")
    saved("some notes", "notes.txt")
    assert judge_batch(read(tmp_path)).runs == CLEAN
    assert "notes.txt" in capsys.readouterr().out


@pytest.mark.parametrize("form", [lambda request: lines([request]), otlp.protobuf])
def test_a_log_file_is_joined_to_its_trace_file(saved, form):
    trace = healthy()
    trace.score_late(label="fail", by="human")
    paths = saved(form(otlp.logs_request(trace.logs)), "logs"), saved(form(otlp.request(trace.spans)))
    assert judge_batch(read(*paths)).run["reflection"]["admitted"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (lines() + lines()[:300], "line 3: cut off"),
        (lines(REQUESTS[:1]) + lines()[:300] + "\n" + lines(REQUESTS[1:]), "line 2: cut off"),
        (lines(REQUESTS[:1]) + "Connection reset\n" + lines(REQUESTS[1:]), "line 2: not JSON"),
        ('{"level": "info"}\n' + lines(), "line 1: not OTLP"),
    ],
    ids=["last line", "middle line", "text", "other JSON"],
)
def test_a_bad_line_is_named_and_the_rest_is_read(saved, capsys, text, said):
    assert judge_batch(read(saved(text))).runs == CLEAN
    assert said in capsys.readouterr().out


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ("", "empty"),
        ("trace,span,name\n1,2,chat\n", "looks like CSV"),
        ("<html></html>", "looks like HTML"),
        (b"PK\x03\x04....", "zip archive"),
        ('[{"traceId": "a", "id": "b", "timestamp": 1}]', "looks like Zipkin"),
        ('{"resourceMetrics": []}', "OTLP metrics"),
        ('{"a":' * 100_000, "nested more than 100"),
        ('{"resourceSpans": ' + "[" * 100_000 + "}", "nested too deeply"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_another_format_is_refused_with_what_it_looks_like(saved, data, said):
    with pytest.raises(UserError, match=said):
        list(Sources([saved(data)], print))


def test_a_document_beyond_the_size_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(documents, "MAX_DOCUMENT_BYTES", 1_000)
    with pytest.raises(UserError, match="larger than the limit"):
        read(saved(gzip.compress(b'{"resourceSpans": "' + b"a" * 100_000)))
