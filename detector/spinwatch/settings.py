"""Every setting, with its one default and the reason for it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from spinwatch.errors import SettingsError
from spinwatch.layers import merge, read_environment, read_file

Positive = Annotated[float, Meta(gt=0, le=1e15)]
NonNegative = Annotated[float, Meta(ge=0, le=1e15)]
Multiple = Annotated[float, Meta(gt=1, le=1e15)]
Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=1)]
EvaluatorType = Literal["deterministic", "llm_judge", "human"]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of settings. Unknown keys are refused."""


class Repetition(Section, frozen=True):
    enabled: bool = True
    # Successful runs often try a thing two or three times; few try it four times with nothing new between.
    warn_after: Positive = 3.0
    # Successful runs that do hold a loop have nearly all left it by then.
    critical_after: Positive = 15.0
    # A restatement with a new opening phrase scores above this, and a new paragraph far below.
    similarity: Share = 0.9
    # At the usual pace of a poll this waits out jobs of a quarter of an hour or more.
    patience: Annotated[float, Meta(ge=1, le=1e15)] = 10.0


class Cost(Section, frozen=True):
    enabled: bool = True
    # Under one per cent of successful runs cost more.
    multiple: Multiple = 10.0
    # Ten times may be a hard task; thirty is a runaway even with no other evidence.
    critical_multiple: Multiple = 30.0
    # The median of fewer runs moves too much to hold a run to.
    min_runs: Count = 20
    # Stands in for the learned median until `min_runs` runs have finished.
    median: Positive | None = None
    # Covers a task type with no median. Long coding sessions that succeed stay under it.
    cap: Positive = 2_500_000
    # Cached tokens are cheaper, but a loop that rereads its cache is still a loop.
    cached_weight: Share = 1.0


class Verifier(Section, frozen=True):
    enabled: bool = True
    # A climb that zig-zags sets a new best every few rounds.
    warn_after: Count = 5
    critical_after: Count = 10
    # A smaller gain, as a share of the scale, is within a model judge's noise.
    min_gain: Share = 0.01
    # With no verdict, scores from this share of 1, 5, 10 or 100 up are left alone. The gate never uses it.
    good_enough: Share = 0.9


class Gate(Section, frozen=True):
    # Evaluators that run after the agent mostly report within milliseconds.
    settle_seconds: NonNegative = 2.0
    # An older verdict describes a system that has probably changed.
    max_age_seconds: Positive = 86_400.0
    require_finding: bool = False
    pass_labels: tuple[str, ...] = ()
    fail_labels: tuple[str, ...] = ()
    # Part of a model's name -> its family, for private and fine-tuned models.
    model_families: dict[str, str] = {}


class Evaluator(Section, frozen=True):
    """What an evaluation's telemetry leaves out."""

    type: EvaluatorType | None = None
    model: str | None = None
    pass_mark: Annotated[float, Meta(ge=-1e15, le=1e15)] | None = None
    lower_is_better: bool | None = None
    authored_by_agent: bool = False
    # For a score that measures something other than whether the work is done.
    ignore: bool = False


class Tool(Section, frozen=True):
    ignore: bool = False
    # Calls that change nothing do not make an earlier verdict stale.
    read_only: bool = False
    # Repeats of this tool count this many times less, whatever it replies.
    patience: Annotated[float, Meta(ge=1, le=1e15)] | None = None


class Content(Section, frozen=True):
    capture: bool = False
    max_chars: Count = 500
    redact: tuple[str, ...] = ()
    # The sender's attribute length limit. Text of just this length was cut, so it is unknown.
    length_limit: Count | None = None

    def __post_init__(self) -> None:
        for pattern in self.redact:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"redact pattern {pattern!r} is not a regular expression ({error})") from None


class Limits(Section, frozen=True):
    max_runs: Count = 10_000
    # Finished runs kept for late verdicts, and for how long.
    max_ended_runs: Count = 5_000
    late_seconds: Positive = 3_600.0
    # Longer than a slow tool call or a long model reply.
    idle_seconds: Positive = 900.0
    queue_size: Count = 16_384
    # Each task type adds about fifty series to a scrape.
    max_task_types: Count = 100
    max_baselines: Count = 2_000
    # Past this the oldest events go, except those that a record or the webhook still needs.
    max_journal_events: Count = 100_000


class Prometheus(Section, frozen=True):
    # 9464 is the port that OpenTelemetry's Prometheus exporters use.
    address: str = "127.0.0.1:9464"
    # How long a runaway's waste stays visible after it ends: several scrapes, so that it can still page.
    linger_seconds: NonNegative = 180.0

    def __post_init__(self) -> None:
        if self.address != "off":
            split_address(self.address)


class Otlp(Section, frozen=True):
    # Unset, the standard OTEL_EXPORTER_OTLP_* variables decide.
    endpoint: str | None = None


class Jsonl(Section, frozen=True):
    path: str | None = None


class Webhook(Section, frozen=True):
    url: Annotated[str, Meta(pattern=r"^https?://\S+$")] | None = None
    headers: dict[str, str] = {}
    timeout_seconds: Positive = 5.0
    retries: Annotated[int, Meta(ge=0, le=20)] = 3


class Baselines(Section, frozen=True):
    redis_url: Annotated[str, Meta(pattern=r"^(rediss?|unix)://")] | None = None
    sync_seconds: Positive = 15.0


class Server(Section, frozen=True):
    otlp_http: str = "127.0.0.1:4318"
    otlp_grpc: str = "127.0.0.1:4317"
    token: Annotated[str, Meta(min_length=1)] | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    # The OTLP specification's recommendation; it applies after decompression.
    max_request_bytes: Count = 64 * 2**20
    # Request bodies being read or waiting their turn. Beyond it senders are told to retry.
    max_pending_bytes: Count = 128 * 2**20
    # Twice the time that OTLP exporters wait for an answer.
    read_timeout_seconds: Positive = 20.0
    # Long enough for a span's wrapper and log records to catch up with it.
    reorder_seconds: NonNegative = 2.0

    def __post_init__(self) -> None:
        for address in (self.otlp_http, self.otlp_grpc):
            if address != "off":
                split_address(address)
        if (self.tls_cert is None) != (self.tls_key is None):
            raise ValueError("tls_cert and tls_key go together")


class Settings(Section, frozen=True):
    """All settings. `Settings()` holds the defaults; `Settings.load()` reads the user's."""

    enabled: bool = True
    exporters: tuple[str, ...] = ("prometheus",)
    state_dir: str | None = None
    # A sentence model's name or folder; needs the `embeddings` extra.
    embeddings: str | None = None
    repetition: Repetition = field(default_factory=Repetition)
    cost: Cost = field(default_factory=Cost)
    verifier: Verifier = field(default_factory=Verifier)
    gate: Gate = field(default_factory=Gate)
    content: Content = field(default_factory=Content)
    limits: Limits = field(default_factory=Limits)
    baselines: Baselines = field(default_factory=Baselines)
    prometheus: Prometheus = field(default_factory=Prometheus)
    otlp: Otlp = field(default_factory=Otlp)
    jsonl: Jsonl = field(default_factory=Jsonl)
    webhook: Webhook = field(default_factory=Webhook)
    server: Server = field(default_factory=Server)
    tools: dict[str, Tool] = {}
    evaluators: dict[str, Evaluator] = {}
    # Task type -> tables that override the ones above.
    tasks: dict[str, dict[str, dict[str, Any]]] = {}
    # The user's attribute name -> the standard one that it stands for.
    attributes: dict[str, str] = {}

    @classmethod
    def load(cls, config: str | os.PathLike[str] | None = None, **overrides: Any) -> Settings:
        """Read the defaults, then the settings file, then `SPINWATCH_*`, then `overrides`.

        Raises `SettingsError`, which names the unknown key or bad value and where it came from.
        """
        layers = [read_file(config), *read_environment(cls), ("arguments", overrides)]
        values: dict[str, Any] = {}
        for _, layer in layers:
            values = merge(values, layer)
        try:
            return _validate(values)
        except SettingsError as error:
            origin = next((name for name, layer in reversed(layers) if _fault(layer) == str(error)), "settings")
            raise SettingsError(f"{origin}: {error}") from None

    def checked(self) -> Settings:
        """Validate settings that were built in code, where plain dictionaries may stand for tables."""
        return _validate(msgspec.structs.asdict(self))

    def for_task(self, task_type: str) -> Settings:
        """These settings with the task type's overrides applied."""
        overrides = self.tasks.get(task_type)
        if overrides is None:
            return self
        for table in overrides.keys() - _PER_TASK:
            raise SettingsError(f"tasks.{task_type}.{table}: a task type can override {', '.join(sorted(_PER_TASK))}")
        return _convert(merge({**msgspec.to_builtins(self), "tasks": {}}, overrides), f"tasks.{task_type}.")


_PER_TASK = frozenset({"repetition", "cost", "verifier", "gate", "tools", "evaluators"})


def split_address(address: str) -> tuple[str, int]:
    """Split `HOST:PORT`. A missing host means loopback."""
    host, _, port = address.rpartition(":")
    if "/" in host or not (port.isascii() and port.isdigit() and int(port) < 2**16):
        raise ValueError(f"address {address!r} is not HOST:PORT")
    return host.strip("[]") or "127.0.0.1", int(port)


def _validate(values: Mapping[str, Any]) -> Settings:
    settings = _convert(values)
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
