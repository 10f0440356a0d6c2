"""`spinwatch hooks`"""

from __future__ import annotations

import json
import re
from enum import StrEnum
from typing import Annotated, Any
from urllib.parse import urlencode

import typer

from spinwatch.cli.common import say
from spinwatch.errors import UserError
from spinwatch.web.protocol import CLAUDE_CODE_PATH

app = typer.Typer(no_args_is_help=True, help="Print the settings that put a coding agent under a receiver's guard.")

_TOKEN_VARIABLE = "SPINWATCH_SERVER_TOKEN"  # noqa: S105 - its name
# A receiver that hangs costs each call this long.
_TIMEOUT_SECONDS = 2
# A ruling rests on the telemetry that has come, which by default is sent every five seconds.
_EXPORT_MILLIS = "500"


class _StopOn(StrEnum):
    """The severity at which a turn is ended."""

    WARNING = "warning"
    CRITICAL = "critical"
    NONE = "none"


@app.command("claude-code")
def claude_code(
    receiver: Annotated[str, typer.Option(metavar="URL", help="Its OTLP/HTTP port.")] = "http://127.0.0.1:4318",
    token: Annotated[bool, typer.Option("--token", help=f"Send ${_TOKEN_VARIABLE} with each hook.")] = False,
    nudge: Annotated[bool, typer.Option(help="Tell the model once what it is repeating.")] = True,
    block: Annotated[bool, typer.Option(help="Refuse the call that it goes on repeating.")] = True,
    stop_on: Annotated[_StopOn, typer.Option(help="End the turn at a finding of this severity.")] = _StopOn.CRITICAL,
) -> None:
    """Print JSON for .claude/settings.json, or for claude --settings: the hooks, and the telemetry that they need."""
    if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", receiver):
        raise UserError(f"{receiver!r} must be an http:// or https:// URL, such as http://127.0.0.1:4318")
    receiver = receiver.rstrip("/")
    switched_off = {name: "false" for name, is_on in (("nudge", nudge), ("block", block)) if not is_on}
    query = urlencode(switched_off | ({} if stop_on is _StopOn.CRITICAL else {"stop_on": stop_on.value}))
    url = f"{receiver}{CLAUDE_CODE_PATH}?{query}".rstrip("?")
    hook: dict[str, Any] = {"type": "http", "url": url, "timeout": _TIMEOUT_SECONDS}
    if token:
        hook |= {"headers": {"Authorization": f"Bearer ${_TOKEN_VARIABLE}"}, "allowedEnvVars": [_TOKEN_VARIABLE]}
        say(f'where Claude Code runs, set {_TOKEN_VARIABLE}, and OTEL_EXPORTER_OTLP_HEADERS="Authorization=Bearer ..."')
    telemetry = {
        "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
        "CLAUDE_CODE_ENHANCED_TELEMETRY_BETA": "1",
        "OTEL_TRACES_EXPORTER": "otlp",
        "OTEL_LOGS_EXPORTER": "otlp",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_EXPORTER_OTLP_ENDPOINT": receiver,
        "OTEL_TRACES_EXPORT_INTERVAL": _EXPORT_MILLIS,
        "OTEL_LOGS_EXPORT_INTERVAL": _EXPORT_MILLIS,
        "OTEL_LOG_TOOL_DETAILS": "1",
        "OTEL_LOG_TOOL_CONTENT": "1",
    }
    hooks = {event: [{"hooks": [hook]}] for event in ("PreToolUse", "PostToolBatch")}
    typer.echo(json.dumps({"env": telemetry, "hooks": hooks}, indent=2))
