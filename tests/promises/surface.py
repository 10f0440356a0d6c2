"""Everything that a program may rely on, one line each.

To record additions: python -m tests.promises.surface
"""

import dataclasses
import inspect
from importlib.metadata import entry_points
from pathlib import Path

import msgspec
import typer

import spinwatch
from spinwatch.cli.main import app
from spinwatch.middleware.run_guarded import Guarded
from spinwatch.model.handoffs import Attempt, Review
from spinwatch.reflections.assessment import Assessment
from spinwatch.sdk.processor import worker_of
from spinwatch.settings.sources import leaves
from spinwatch_exporters.jsonl import JsonlExporter
from spinwatch_exporters.otlp import OtlpExporter
from spinwatch_exporters.prometheus import PrometheusExporter
from spinwatch_exporters.webhook import WebhookExporter
from tests.support.judging import Host, judge
from tests.support.traces import history, loop

RECORD = Path(__file__).with_name("promised.txt")
_ALSO = (spinwatch.testing.InMemoryExporter, JsonlExporter, OtlpExporter, PrometheusExporter, WebhookExporter)
_RETURNED = (Guarded, Attempt, Review, Assessment)
# Public only to the package's other modules.
_INTERNAL = {
    "Settings.checked",
    "Settings.for_task",
    "PrometheusExporter.attach",
    "PrometheusExporter.render",
    "WebhookExporter journal",
    "WebhookExporter.attach",
}


def python():
    for name, value in {
        **{name: getattr(spinwatch, name) for name in spinwatch.__all__},
        **{each.__name__: each for each in (*_ALSO, *_RETURNED)},
    }.items():
        yield name
        if dataclasses.is_dataclass(value):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(value))
        members = vars(value) if inspect.isclass(value) else {"__init__": value}
        for key, member in members.items():
            function = getattr(member, "__func__", getattr(member, "fget", member))
            own = name if key == "__init__" else f"{name}.{key}"
            skipped = key.startswith("_") and (key != "__init__" or dataclasses.is_dataclass(value))
            if (
                inspect.isfunction(function)
                and not skipped
                and own not in _INTERNAL
                and function.__module__ != "typing"
            ):
                yield own
                yield from _parameters(own, function)


def _parameters(name, function):
    given = [each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "cls")]
    for position, each in enumerate(given):
        if f"{name} {each.name}" not in _INTERNAL:
            place = f" at {position}" if each.kind is each.POSITIONAL_OR_KEYWORD else ""
            yield f"{name} {each.name}{place}{'' if each.default is each.empty else ', optional'}"


def commands(command, name="spinwatch"):
    yield from (
        f"{name} {option}" for parameter in command.params for option in parameter.opts if option.startswith("-")
    )
    for key, sub in getattr(command, "commands", {}).items():
        yield f"{name} {key}"
        yield from commands(sub, f"{name} {key}")


def outputs():
    exporter, stuck = PrometheusExporter(), loop()
    stuck.score_run(label="fail", by="human")
    with Host(exporter) as host:
        host.play(*history(), stuck)
        host.processor.force_flush()
        stuck_root = host.span(stuck.trace_id, stuck.root_id)
        spinwatch.record_evaluation("check", passed=True, evaluator_type="human", span=stuck_root)
        with spinwatch.Guard(max_rounds=1, tracer_provider=host.provider) as guard:
            spinwatch.record_evaluation("check", passed=False)
            guard.check()
        worker_of(host.processor).detector.requests["http", "accepted"] += 1
        yield from (f"event {event.name} {key}" for event in host.events for key in event.to_dict())
        samples = (sample for family in exporter.registry.collect() for sample in family.samples)
        yield from (f"metric {each.name}{{{','.join(sorted(each.labels))}}}" for each in samples)
    run = judge(stuck).run
    yield from (f"scan {key}" for key in run)
    yield from (f"scan findings.{key}" for key in run["findings"][0])
    yield from (f"scan reflection.{key}" for key in run["reflection"])


def surface():
    return {
        *(f"python {each}" for each in python()),
        *(f"command {each}" for each in commands(typer.main.get_command(app))),
        *(f"setting {'.'.join(path)}" for path, _ in leaves(msgspec.inspect.type_info(spinwatch.Settings))),
        *(f"exporter {each.name}" for each in entry_points(group="spinwatch.exporters")),
        *outputs(),
    }


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in sorted(surface() | set(RECORD.read_text().splitlines()))))
