"""The OTLP receiver. Needs the `server` extra."""
