"""`spinwatch runs`"""

from __future__ import annotations

import getpass
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from spinwatch.cli.common import AsJson, Config, load_settings, print_json, results, say
from spinwatch.errors import UserError
from spinwatch.model.actions import ActionKind, RunId
from spinwatch.model.events import SCHEMA_VERSION
from spinwatch.report import run_text
from spinwatch.report.overview import Period
from spinwatch.settings import Settings, split_address
from spinwatch.storage.query import Sort
from spinwatch.text.basics import printable
from spinwatch.web.client import LiveViewClient, url_on_this_machine
from spinwatch.web.protocol import ActionRequest
from spinwatch.web.query import MAX_LIMIT, ListQuery, OverviewQuery, query_string

app = typer.Typer(
    help="List, add up, show, stop and mark the runs of a live detector. The token comes from the settings.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

_TIMEOUT_SECONDS = 30
_ACTIONS: dict[ActionKind, str] = {
    "stop": "Ask for an open run to be stopped. Its guard ends it at its next check, and an event goes out.",
    "acknowledge": "End a run's page, since someone is seeing to it.",
    "false_alarm": "End a run's page, and label the run as healthy.",
    "confirm": "End a run's page, and label the run as stuck.",
    "reopen": "Take back an acknowledgement or a label, so that the run can page again.",
}

Url = Annotated[
    str | None, typer.Option("--url", metavar="URL", help="The live view. Default: view.url, or this machine's.")
]
Run = Annotated[str, typer.Argument(metavar="RUN", help="The run's id, or the link in its alert.")]


@app.command("list")
def list_runs(
    search: Annotated[
        str, typer.Argument(help="Part of a name, the start of an id, a fingerprint, stuck:TOOL or called:TOOL.")
    ] = "",
    sort: Annotated[Sort | None, typer.Option(help="Default: looping runs by waste, the history by time.")] = None,
    ascending: Annotated[bool, typer.Option("--ascending", help="Lowest first.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="Also the runs that had no finding.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=MAX_LIMIT, help="Runs in each list.")] = 20,
    skip: Annotated[int, typer.Option(min=0, help="Looping runs to pass over.")] = 0,
    after: Annotated[str | None, typer.Option(metavar="PLACE", help="Where the history's last page ended.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    config: Config = None,
) -> None:
    """List the runs that are looping now, and the history."""
    query = ListQuery(
        search=search,
        sort=sort,
        descending=not ascending,
        only="all" if everything else None,
        skip=skip,
        after=after,
        limit=limit,
    )
    listing = _ask(_client(url, config), f"/api/runs?{query_string(query)}")
    if as_json:
        print_json(listing)
        return
    for warning in listing["warnings"]:
        say(warning)
    run_text.print_listing(results(), listing, time.time())


@app.command()
def incidents(
    period: Annotated[Period, typer.Option(help="24 hours, 7 days or the whole history.")] = "week",
    service: Annotated[str, typer.Option(metavar="NAME", help="Only this service.")] = "",
    limit: Annotated[int, typer.Option(min=1, help="Symptoms to list. One line sums the rest.")] = 20,
    as_json: AsJson = False,
    url: Url = None,
    config: Config = None,
) -> None:
    """Show where the tokens without progress went, by symptom."""
    query = OverviewQuery(period=period, service=service)
    overview = _ask(_client(url, config), f"/api/incidents?{query_string(query)}")
    if as_json:
        print_json(overview)
        return
    for warning in overview["warnings"]:
        say(warning)
    run_text.print_overview(results(), overview, limit)


@app.command()
def show(run: Run, as_json: AsJson = False, url: Url = None, config: Config = None) -> None:
    """Show one run: what was found, whose it is, and what was done about it."""
    linked_url, run_id = _parse_run(run)
    client = _client(url or linked_url, config)
    found = _ask(client, f"/api/runs/{run_id}")
    if as_json:
        print_json(found)
    else:
        run_text.print_run(results(), found, f"{client.url}/runs/{run_id}", time.time())


@app.command()
def labels(as_json: AsJson = False, url: Url = None, config: Config = None) -> None:
    """Print false alarms, confirmed loops and stopped runs as CSV, for `calibrate --labels`."""
    answer = _ask(_client(url, config), "/api/labels")
    if as_json:
        print_json(answer)
        return
    typer.echo("trace_id,label")
    for label in answer["labels"]:
        typer.echo(printable(f"{label['trace_id']},{label['label']}"))


def _action_command(kind: ActionKind) -> Callable[..., None]:
    def act(
        run: Run,
        by: Annotated[str | None, typer.Option(metavar="NAME", help="For the record. Default: your login.")] = None,
        note: Annotated[str, typer.Option(metavar="TEXT", help="For the record.")] = "",
        as_json: AsJson = False,
        url: Url = None,
        config: Config = None,
    ) -> None:
        linked_url, run_id = _parse_run(run)
        asked = ActionRequest.checked(printable(by or _login()), printable(note))
        answer = _ask(_client(url or linked_url, config), f"/api/runs/{run_id}/{kind}", asked)
        _report(answer, kind, as_json=as_json)

    return act


for _kind, _text in _ACTIONS.items():
    app.command(_kind.replace("_", "-"), help=_text)(_action_command(_kind))


def _report(answer: dict[str, Any], kind: ActionKind, *, as_json: bool) -> None:
    if as_json:
        print_json(answer)
    elif kind == "stop":
        typer.echo(printable(answer["stopping"]))
    else:
        typer.echo(printable(f"{answer['id']}: {answer['status'] or 'no mark'}"))
    if not answer["stored"]:
        say("this is in force, but a restart will forget it: the detector has no state folder that it can write")


def _parse_run(text: str) -> tuple[str | None, RunId]:
    """The live view's address, if the text is a link, and the run."""
    url, _, name = text.strip().rpartition("/runs/")
    run_id = RunId.parse(re.split("[/?#]", name)[0])
    if run_id is None:
        raise UserError(
            f"{text[:80]!r} is not a run's id (a whole trace id, in hex) or its link; see spinwatch runs list"
        )
    return url or None, run_id


def _ask(client: LiveViewClient, path: str, body: ActionRequest | None = None) -> dict[str, Any]:
    answer = client.ask(path, body)
    if answer.get("schema_version") != SCHEMA_VERSION:
        raise UserError(f"{client.url}: the answer is not from this version of Spinwatch's live view")
    return answer


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise UserError("your login has no name; give one with --by") from None


def _client(url: str | None, config: Path | None) -> LiveViewClient:
    settings = load_settings(config)
    url = url or settings.view.url or _own_url(settings)
    return LiveViewClient(url, settings.view.token or settings.server.token, _TIMEOUT_SECONDS)


def _own_url(settings: Settings) -> str:
    if settings.prometheus.address == "off":
        raise UserError("prometheus.address is off, so say where the live view is with --url")
    host, port = split_address(settings.prometheus.address)
    return url_on_this_machine(host, port, "https" if settings.server.tls_cert else "http")
