"""Where settings come from: a TOML file and `SPINWATCH_*` variables."""

from __future__ import annotations

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from spinwatch.errors import SettingsError

Layer = tuple[str, Mapping[str, Any]]
"""Where some settings came from, and their values."""

_PREFIX = "SPINWATCH_"
_CONFIG = "SPINWATCH_CONFIG"
_DEFAULT_FILE = "spinwatch.toml"


class Source(msgspec.Struct):
    """Where some settings were loaded from, so that a reload reads the same, wherever the process has moved since."""

    # The working directory at the time. Relative paths start there.
    folder: str
    # The file that the caller named, or the default one once it has been found. From then on it must be there.
    config: str | os.PathLike[str] | None = None
    # Values from code: those that the file and the variables override, and those that override them.
    base: Mapping[str, Any] = {}
    overrides: Mapping[str, Any] = {}

    def layers(self, schema: type[msgspec.Struct]) -> list[Layer]:
        """Each overrides the one before."""
        name, values = read_file(self.config, self.folder)
        if os.path.isfile(os.path.join(self.folder, name)):
            self.config = name
        return [("settings", self.base), (name, values), *read_environment(schema), ("arguments", self.overrides)]


def working_directory() -> str:
    """Empty if it has been deleted."""
    try:
        return os.getcwd()
    except OSError:
        return ""


def merge(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        both_tables = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both_tables else value
    return merged


def read_file(config: str | os.PathLike[str] | None, folder: str = "") -> Layer:
    named = config or os.environ.get(_CONFIG)
    path = Path(named or _DEFAULT_FILE)
    if not named and not os.path.isfile(Path(folder, path)):
        return str(path), {}
    try:
        data = Path(folder, path).read_bytes()
        return str(path), tomllib.loads(data.decode(json.detect_encoding(data)))
    except OSError as error:
        raise SettingsError(f"{path}: cannot read the settings file ({error.strerror})") from None
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path}: not valid TOML ({error})") from None


def read_environment(schema: type[msgspec.Struct]) -> Iterator[Layer]:
    """`SPINWATCH_COST_MULTIPLE` sets `cost.multiple`. Lists take commas or JSON; tables take JSON."""
    known = {"_".join(path).upper(): (path, kind) for path, kind in leaves(inspect.type_info(schema))}
    for name, text in sorted(os.environ.items()):
        if not name.startswith(_PREFIX) or name == _CONFIG or not text:
            continue
        key = name.removeprefix(_PREFIX).replace("__", "_")
        if key not in known:
            if _is_service_link(key, text):
                continue
            raise SettingsError(f"{name}: unknown setting; see docs/settings.md for the names")
        path, kind = known[key]
        value = _parse(name, text, kind)
        for part in reversed(path):
            value = {part: value}
        yield name, value


def leaves(kind: inspect.Type, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], inspect.Type]]:
    """The path and type of every setting."""
    if isinstance(kind, inspect.StructType):
        for item in kind.fields:
            yield from leaves(item.type, (*path, item.name))
    else:
        yield path, kind


def _is_service_link(key: str, text: str) -> bool:
    """Kubernetes sets such variables in every pod of a namespace that has a service named spinwatch."""
    return "SERVICE_" in key or "_TCP" in key or text.startswith("tcp://")


def _parse(name: str, text: str, kind: inspect.Type) -> Any:
    if isinstance(kind, inspect.BoolType):
        return {"yes": True, "on": True, "no": False, "off": False}.get(text.lower(), text)
    if isinstance(kind, inspect.VarTupleType) and not text.startswith("["):
        return [part.strip() for part in text.split(",") if part.strip()]
    if isinstance(kind, inspect.VarTupleType | inspect.DictType):
        try:
            return json.loads(text)
        except ValueError as error:
            raise SettingsError(f"{name}: not valid JSON ({error})") from None
    return text
