"""The receiver of OTLP, verdicts and Claude Code's hooks. It needs the `server` extra."""
