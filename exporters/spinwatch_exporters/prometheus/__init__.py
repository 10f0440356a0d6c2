"""Prometheus metrics, on a port or in the user's own registry."""

from spinwatch_exporters.prometheus.exporter import PrometheusExporter, from_settings

__all__ = ["PrometheusExporter", "from_settings"]
