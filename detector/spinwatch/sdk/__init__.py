"""The way in from the OpenTelemetry SDK, inside the host's process."""
