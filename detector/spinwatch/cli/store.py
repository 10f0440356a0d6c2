"""`spinwatch store`"""

from __future__ import annotations

import typer
from msgspec.structs import replace

from spinwatch.cli.common import Config, StateDir, StoreUrl, load_settings
from spinwatch.errors import UserError
from spinwatch.settings import Settings
from spinwatch.storage import existing_store, open_store
from spinwatch.text.basics import plural

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Migrate or move stored runs, entries and lessons.")


@app.command()
def copy(state_dir: StateDir = None, store: StoreUrl = None, config: Config = None) -> None:
    """Copy a state folder, of this release or an earlier one, into PostgreSQL.

    The folder is only read. What the database has already stays as it is, so running this again changes nothing.
    """
    from spinwatch.storage.copying import copy_store  # noqa: PLC0415 - loads SQLAlchemy

    settings = load_settings(config, store=store)
    source = open_store(Settings(state_dir=str(state_dir or settings.state_dir or "")), "command")
    target = open_store(replace(settings, state_dir=None), "command")
    if source is None or target is None:
        raise UserError("give the state folder with --state-dir, and the PostgreSQL database with --store")
    new = copy_store(source, target)
    typer.echo(f"New in {target.name}: {', '.join(plural(count, name) for name, count in new.items())}")


@app.command()
def migrate(state_dir: StateDir = None, store: StoreUrl = None, config: Config = None) -> None:
    """Bring an earlier release's store up to date now, so that no detector has to as it starts.

    Earlier releases refuse it afterwards.
    """
    existing = existing_store(load_settings(config, state_dir=state_dir, store=store))
    with existing.write():
        pass
    typer.echo(f"{existing.name} is up to date")
