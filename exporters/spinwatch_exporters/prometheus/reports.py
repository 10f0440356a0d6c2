"""The metrics of a group of workers: each writes its own to a file, and the one that is scraped adds them up.

A worker keeps its file locked, so a file that can be locked is that of a worker that has ended. Its counts then move
to one more file, where they stay for as long as the group lives. Only counts that are in a file are ever served, so
no counter falls, whichever worker dies.
"""

from __future__ import annotations

import os
import secrets
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from msgspec import Struct
from prometheus_client import Metric
from prometheus_client.samples import Exemplar

from spinwatch.forks import forks
from spinwatch_exporters.prometheus import fingerprints
from spinwatch_exporters.prometheus.group import create, try_lock

_WORKER = ".worker"
_ENDED = "ended-workers"
# Workers that are replaced all day, each with task types of its own, would add series without end.
_MAX_ENDED_SERIES = 50_000
# Other gauges take the highest value, except the group's start.
_SUMMED_GAUGES = ("spinwatch_runs_open", "spinwatch_runs_looping", "spinwatch_runaways", "spinwatch_queued_spans")
_START = "spinwatch_start_time_seconds"
# A sum of floats depends on their order. Unrounded, its last digit could fall, which Prometheus takes for a restart.
_DIGITS = 9


class _Family(Struct, frozen=True, array_like=True):
    """A metric's name, help text and type."""

    name: str
    documentation: str
    type: str

    @property
    def outlasts_worker(self) -> bool:
        """Counts do, and so do the times of past events. Other gauges say how things stand now."""
        return self.type != "gauge" or self.name == _START or self.name.endswith("_timestamp_seconds")


class _Series(Struct, frozen=True, array_like=True):
    """One line of a scrape."""

    name: str
    labels: tuple[tuple[str, str], ...]


class _Sample(Struct, frozen=True, array_like=True):
    """A series' value, and its exemplar's labels, value and time."""

    value: float
    exemplar: tuple[dict[str, str], float, float | None] | None = None


_Samples = dict[_Family, dict[_Series, _Sample]]


class _Report(Struct, frozen=True):
    """What a file holds."""

    samples: _Samples = {}
    time: float = 0.0
    # For the ended workers: the files that were added last. Whoever added them may have died before it removed them.
    added: list[str] = []


class Reports:
    """One worker's use of the group's files. One thread at a time may call it."""

    def __init__(self, folder: Path, stale_seconds: float) -> None:
        self._folder = folder
        self._stale_seconds = stale_seconds
        self._path = folder / f"{secrets.token_hex(8)}{_WORKER}"
        self._file: BinaryIO | None = None
        self._own = _Report()

    @property
    def has_other_workers(self) -> bool:
        return bool(self._other_workers())

    def write(self, families: Iterable[Metric]) -> None:
        """If this raises OSError, `merged` still has the new values."""
        self._own = _Report(_samples_of(families), time.time())
        with forks.postponed():
            file = _replace(self._path, self._own)
            self.close()
            self._file = file

    def close(self) -> None:
        """Let the lock go. A forked child calls this too, or its parent would seem to live as long as it does."""
        if self._file is not None:
            self._file.close()
            self._file = None

    def merged(self) -> list[Metric]:
        """The metrics of all workers. Only the worker that has the port may call this or `retire`."""
        living, ended = self._read_workers()
        samples = self._with_ended(ended)
        for report in (self._own, *living):
            # A process that hangs or is suspended spends nothing, so its runs must not page for ever.
            is_stale = report.time < time.time() - self._stale_seconds
            _add(samples, report, only_lasting=is_stale)
        return _metrics_of(samples)

    def retire(self) -> None:
        """Move the counts of the workers that have ended to their one file."""
        ended = self._read_workers(with_living=False)[1]
        if not ended:
            return
        samples = self._with_ended(ended)
        if sum(map(len, samples.values())) > _MAX_ENDED_SERIES:
            _keep_only_those_in(samples, [self._own, *self._read_workers()[0]])
        _replace(self._folder / _ENDED, _Report(samples, added=list(ended))).close()
        for name in ended:
            (self._folder / name).unlink()

    def _other_workers(self) -> set[Path]:
        return set(self._folder.glob(f"*{_WORKER}")) - {self._path}

    def _read_workers(self, *, with_living: bool = True) -> tuple[list[_Report], dict[str, _Report]]:
        """The reports of the living, and those of the ended by their files' names."""
        living = []
        ended = {}
        for path in self._other_workers():
            with forks.postponed(), path.open("rb") as file:
                # A file that was replaced since it was opened is unlocked too, but has no name left.
                if try_lock(file.fileno()) and os.fstat(file.fileno()).st_nlink:
                    ended[path.name] = _decode(file.read())
                elif with_living:
                    living.append(_decode(file.read()))
        return living, ended

    def _with_ended(self, ended: dict[str, _Report]) -> _Samples:
        path = self._folder / _ENDED
        earlier = _decode(path.read_bytes()) if path.exists() else _Report()
        samples: _Samples = {}
        for report in (earlier, *(report for name, report in ended.items() if name not in earlier.added)):
            _add(samples, report, only_lasting=True)
        return samples


_decode = msgspec.msgpack.Decoder(_Report).decode


def _replace(path: Path, report: _Report) -> BinaryIO:
    """Put a whole new file in the old one's place, and return it open and locked."""
    draft = path.with_suffix(".draft")
    file = create(draft)
    try:
        try_lock(file.fileno())
        draft.write_bytes(msgspec.msgpack.encode(report))
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        file.close()
        raise
    return file


def _add(samples: _Samples, report: _Report, *, only_lasting: bool) -> None:
    forgotten_before = time.time() - fingerprints.SHOWN_SECONDS
    for family, reported in report.samples.items():
        known = samples.setdefault(family, {})
        if only_lasting and not family.outlasts_worker:
            continue
        for series, sample in reported.items():
            if family.name == fingerprints.METRIC and sample.value < forgotten_before:
                continue
            known[series] = _combined(family, known[series], sample) if series in known else sample


def _combined(family: _Family, one: _Sample, other: _Sample) -> _Sample:
    if family.name == _START:
        return _Sample(min(one.value, other.value))
    if family.type == "gauge" and family.name not in _SUMMED_GAUGES:
        return _Sample(max(one.value, other.value))
    exemplars = [each.exemplar for each in (other, one) if each.exemplar]
    latest = max(exemplars, key=lambda exemplar: exemplar[2] or 0, default=None)
    return _Sample(round(one.value + other.value, _DIGITS), latest)


def _keep_only_those_in(samples: _Samples, reports: Sequence[_Report]) -> None:
    for family, known in samples.items():
        in_use = {series for report in reports for series in report.samples.get(family, ())}
        for series in known.keys() - in_use:
            del known[series]


def _samples_of(metrics: Iterable[Metric]) -> _Samples:
    samples: _Samples = {}
    for metric in metrics:
        family = samples[_Family(metric.name, metric.documentation, metric.type)] = {}
        for sample in metric.samples:
            exemplar: Any = sample.exemplar
            family[_Series(sample.name, tuple(sample.labels.items()))] = _Sample(round(sample.value, _DIGITS), exemplar)
    return samples


def _metrics_of(samples: _Samples) -> list[Metric]:
    metrics = []
    for family, known in samples.items():
        metric = Metric(family.name, family.documentation, family.type)
        for series, sample in known.items():
            exemplar = Exemplar(*sample.exemplar) if sample.exemplar else None
            metric.add_sample(series.name, dict(series.labels), sample.value, exemplar=exemplar)
        metrics.append(metric)
    return metrics
