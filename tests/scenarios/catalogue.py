"""Every written and recorded scenario in one list. None of them is in the fit of the weights."""

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tests.scenarios import healthy, reported_healthy, reported_stuck, stuck
from tests.support.judging import DATA, read
from tests.support.traces import Trace


@dataclass
class Scenario:
    name: str
    stuck: bool
    spans: Callable[[], list]
    # The positions of the first and the last span at which a loop may be reported. By default, any but the last two.
    window: tuple[int, int] | None = None


def played(script):
    trace = Trace()
    return [span for each in script(trace) or [trace] for span in each.spans]


def written(module, *, are_stuck):
    for name, script in inspect.getmembers(module, inspect.isfunction):
        takes_a_trace = list(inspect.signature(script).parameters)[:1] == ["trace"]
        if script.__module__ == module.__name__ and takes_a_trace and not name.startswith("_"):
            yield Scenario(name, are_stuck, partial(played, script))


def recorded(folder):
    for name, expected in json.loads((DATA / folder / "expected.json").read_text("utf-8")).items():
        is_loop = expected["expect"] == "loop"
        window = (expected["from_span"], expected["by_span"]) if is_loop else None
        path = DATA / folder / f"{name}.gz"
        yield Scenario(name.partition(".")[0], is_loop, lambda path=path: read(path).spans, window)


WRITTEN = [
    *written(healthy, are_stuck=False),
    *written(stuck, are_stuck=True),
    *written(reported_healthy, are_stuck=False),
    *written(reported_stuck, are_stuck=True),
]
ALL = [*WRITTEN, *recorded("scenarios"), *recorded("reported")]
