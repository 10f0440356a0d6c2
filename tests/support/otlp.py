"""Write spans and log records as OTLP."""

import base64
import json

from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from spinwatch.model.spans import span_hex, trace_hex


def request(spans):
    groups = {}
    for span in spans:
        groups.setdefault(json.dumps(_pairs(span.resource)), []).append(_span(span))
    return {
        "resourceSpans": [
            {"resource": {"attributes": json.loads(resource)}, "scopeSpans": [{"spans": group}]}
            for resource, group in groups.items()
        ]
    }


def logs_request(logs):
    records = [{**_ids(log.trace_id, log.span_id), "eventName": log.event.name, **_event(log.event)} for log in logs]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


def write(path, *traces):
    """One request a line."""
    requests = [request(trace.spans) for trace in traces] + [logs_request(each.logs) for each in traces if each.logs]
    path.write_text("".join(json.dumps(each) + "\n" for each in requests), encoding="utf-8")
    return path


def with_ids(value, change):
    if isinstance(value, dict):
        return {key: change(item) if key.endswith("Id") else with_ids(item, change) for key, item in value.items()}
    return [with_ids(item, change) for item in value] if isinstance(value, list) else value


def base64_id(text):
    return base64.b64encode(bytes.fromhex(text)).decode()


def protobuf(given):
    kind = ExportLogsServiceRequest if "resourceLogs" in given else ExportTraceServiceRequest
    return json_format.ParseDict(with_ids(given, base64_id), kind(), ignore_unknown_fields=True).SerializeToString()


def nanoseconds(seconds):
    return round(seconds * 1e6) * 1_000


def _span(span):
    return {
        **_ids(span.trace_id, span.span_id),
        "parentSpanId": span_hex(span.parent_id) if span.parent_id else "",
        "name": span.name,
        "flags": 0x300 if span.root and span.parent_id else 0x100 * span.local_parent,
        "kind": 3 if span.client else 1,
        "startTimeUnixNano": str(nanoseconds(span.start)),
        "endTimeUnixNano": str(nanoseconds(span.end)),
        "attributes": _pairs(span.attributes),
        "droppedAttributesCount": span.dropped_attributes,
        "events": [{"name": event.name, **_event(event)} for event in span.events],
        "links": [_ids(*link) for link in span.links],
        "status": {} if span.error is None else {"code": 2, "message": span.error},
    }


def _ids(trace_id, span_id):
    return {"traceId": trace_hex(trace_id), "spanId": span_hex(span_id)}


def _event(event):
    return {"timeUnixNano": str(nanoseconds(event.time)), "attributes": _pairs(event.attributes)}


def _pairs(attributes):
    return [{"key": key, "value": _value(value)} for key, value in attributes.items()]


def _value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": _pairs(value)}}
    if isinstance(value, list | tuple):
        return {"arrayValue": {"values": [_value(item) for item in value]}}
    key = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}.get(type(value))
    return {key: str(value) if key == "intValue" else value} if key else {}
