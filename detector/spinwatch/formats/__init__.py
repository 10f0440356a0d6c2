"""Decoders for what is sent or saved: spans and log records in OTLP or a backend's export, and tables of verdicts.

`otlp_protobuf` and `otlp_json` serve the receiver. `any_json` tells the other forms of JSON apart for `scan`.
"""
