"""All the tables together: loading, checking, and the overrides of a task type."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import field
from msgspec.structs import replace

from spinwatch.errors import SettingsError
from spinwatch.settings.content import Content
from spinwatch.settings.exporters import Jsonl, Otlp, Prometheus, Webhook
from spinwatch.settings.gate import Evaluator, Gate
from spinwatch.settings.limits import Limits
from spinwatch.settings.oncall import Guarding, Price, View
from spinwatch.settings.receiver import Server
from spinwatch.settings.signals import Cost, Repetition, Tool, Verifier
from spinwatch.settings.sources import Source, merge, working_directory
from spinwatch.settings.storage import Baselines, History
from spinwatch.settings.values import Section


class Settings(Section, frozen=True, dict=True):
    """All settings. `Settings()` holds the defaults; `Settings.load()` reads the user's."""

    enabled: bool = True
    exporters: tuple[str, ...] = ("prometheus",)
    state_dir: str | None = None
    # A PostgreSQL database, which then takes the place of the state folder.
    store: str | None = None
    # A sentence model's name or folder; needs the `embeddings` extra.
    embeddings: str | None = None
    repetition: Repetition = field(default_factory=Repetition)
    cost: Cost = field(default_factory=Cost)
    verifier: Verifier = field(default_factory=Verifier)
    gate: Gate = field(default_factory=Gate)
    content: Content = field(default_factory=Content)
    limits: Limits = field(default_factory=Limits)
    baselines: Baselines = field(default_factory=Baselines)
    history: History = field(default_factory=History)
    prometheus: Prometheus = field(default_factory=Prometheus)
    otlp: Otlp = field(default_factory=Otlp)
    jsonl: Jsonl = field(default_factory=Jsonl)
    webhook: Webhook = field(default_factory=Webhook)
    server: Server = field(default_factory=Server)
    view: View = field(default_factory=View)
    guard: Guarding = field(default_factory=Guarding)
    # By the name of a model. They outrank list prices.
    prices: dict[str, Price] = {}
    tools: dict[str, Tool] = {}
    evaluators: dict[str, Evaluator] = {}
    # Task type -> tables that override the ones above.
    tasks: dict[str, dict[str, dict[str, Any]]] = {}
    # The user's attribute name -> the standard one that it stands for.
    attributes: dict[str, str] = {}

    @classmethod
    def load(cls, config: str | os.PathLike[str] | None = None, **overrides: Any) -> Settings:
        """Read the defaults, then the settings file, then `SPINWATCH_*`, then `overrides`.

        Relative paths are made absolute, so they stay put if the process changes its working directory.
        Raises `SettingsError`, which names the unknown key or bad value and where it came from.
        """
        return load_from(Source(working_directory(), config, overrides=overrides))

    def checked(self) -> Settings:
        """Validate settings that were built in code, where plain dictionaries may stand for tables."""
        return _anchored(_validate(msgspec.structs.asdict(self)), source_of(self))

    def for_task(self, task_type: str) -> Settings:
        """These settings with the task type's overrides applied."""
        overrides = self.tasks.get(task_type)
        if overrides is None:
            return self
        for table in overrides.keys() - _PER_TASK:
            raise SettingsError(f"tasks.{task_type}.{table}: a task type can override {', '.join(sorted(_PER_TASK))}")
        return _convert(merge({**msgspec.to_builtins(self), "tasks": {}}, overrides), f"tasks.{task_type}.")


_PER_TASK = frozenset({"repetition", "cost", "verifier", "gate", "tools", "evaluators"})


def load_from(source: Source) -> Settings:
    """The settings that `source` holds now. Raises `SettingsError`."""
    layers = source.layers(Settings)
    values: dict[str, Any] = {}
    for _, layer in layers:
        values = merge(values, layer)
    try:
        return _anchored(_validate(values), source)
    except SettingsError as error:
        origin = next((name for name, layer in reversed(layers) if _fault(layer) == str(error)), "settings")
        raise SettingsError(f"{origin}: {error}") from None


def source_of(settings: Settings, beneath: Source | None = None) -> Source:
    """Where `settings` came from. Those built in code lie beneath the file and variables of the source `beneath`."""
    known: Source | None = vars(settings).get("source")
    if known is not None:
        return known
    values = msgspec.to_builtins(_validate(msgspec.structs.asdict(settings)))
    return replace(beneath or Source(working_directory()), base=values, overrides={})


def _anchored(settings: Settings, source: Source) -> Settings:
    """The same settings with absolute paths. They remember their source, which is no setting and so no field."""

    def absolute(path: str | None) -> str | None:
        return path and os.path.join(source.folder, os.path.expanduser(path))

    model_folder = absolute(settings.embeddings)
    if model_folder and os.path.isdir(model_folder):  # otherwise it is a model's name
        settings = replace(settings, embeddings=model_folder)
    server = settings.server
    anchored = replace(
        settings,
        state_dir=absolute(settings.state_dir),
        jsonl=replace(settings.jsonl, path=absolute(settings.jsonl.path)),
        server=replace(server, tls_cert=absolute(server.tls_cert), tls_key=absolute(server.tls_key)),
    )
    vars(anchored)["source"] = source
    return anchored


def _validate(values: Mapping[str, Any]) -> Settings:
    settings = _convert(values)
    if settings.store and not settings.store.startswith(("postgresql://", "postgres://")):
        raise SettingsError("bad value for store: give a URL that begins with postgresql://, or a folder as state_dir")
    for task_type in settings.tasks:
        settings.for_task(task_type)
    return settings


def _fault(values: Mapping[str, Any]) -> str | None:
    try:
        _validate(values)
    except SettingsError as error:
        return str(error)
    return None


def _convert(values: Mapping[str, Any], prefix: str = "") -> Settings:
    try:
        return msgspec.convert(msgspec.to_builtins(values, enc_hook=os.fspath), Settings, strict=False)
    except TypeError as error:
        raise SettingsError(f"a setting has a value of an unsupported type ({error})") from None
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$.")
        path = prefix + place.rstrip("`").replace("[...]", ".*")
        if unknown := re.match(r"Object contains unknown field `(.*)`", cause):
            raise SettingsError(f"unknown setting {'.'.join(filter(None, [path.rstrip('.'), unknown[1]]))}") from None
        raise SettingsError(f"bad value for {path}: {cause[0].lower()}{cause[1:]}") from None
