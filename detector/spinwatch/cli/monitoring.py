"""`spinwatch monitoring`"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated

import typer

from spinwatch.errors import UserError

_PACKAGE = Path(__file__).parents[1]
_PARTS = ("rules/*.yml", "grafana/dashboards/*.json", "grafana/provisioning/*/*.yml", "docs/runbooks.md")
_RUNBOOK = "docs/runbooks.md"
_GRAFANA = "http://localhost:3000"


def monitoring(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    runbook_url: Annotated[str, typer.Option(metavar="URL", help="Where you publish runbooks.md.")] = _RUNBOOK,
    grafana_url: Annotated[str, typer.Option(metavar="URL", help="Your Grafana, for links in alerts.")] = _GRAFANA,
    force: Annotated[bool, typer.Option("--force", help="Replace files that differ.")] = False,
) -> None:
    """Write out the Prometheus rules, Alertmanager routing, Grafana dashboards and runbooks."""
    for url in (runbook_url, grafana_url):
        if url != _RUNBOOK and not re.fullmatch(r"https?://[^\s#{}\"']*", url):
            raise UserError(f"{url!r} must be an http:// or https:// URL, without a fragment")
    # A wheel carries a copy. An editable install reads the checkout.
    source = _PACKAGE / "monitoring" if (_PACKAGE / "monitoring").is_dir() else _PACKAGE.parents[1]
    files = {
        folder / path.relative_to(source): path.read_text("utf-8")
        for part in _PARTS
        for path in sorted(source.glob(part))
    }
    for path, text in files.items():
        if path.parent.name == "rules":
            files[path] = text.replace(f"{_RUNBOOK}#", f"{runbook_url}#").replace(_GRAFANA, grafana_url.rstrip("/"))
        if not force and path.exists() and path.read_text("utf-8", "replace") != files[path]:
            raise UserError(f"{path}: exists and differs, so nothing was written; add --force to replace it")
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
        typer.echo(path)
