"""Read saved telemetry, in the forms that people save it, and replay it through the engine."""
