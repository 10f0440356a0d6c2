"""Every generator in one list. The labels are model-labelled."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass

from spinwatch.formats.batch import Batch
from tests.scenarios.generated import healthy, stuck
from tests.scenarios.generated.world import World
from tests.support.judging import judge_batch


@dataclass(frozen=True)
class Kind:
    name: str
    stuck: bool
    script: Callable[[World], None]

    def play(self, seed):
        world = World(self.name, seed)
        self.script(world)
        return world

    def is_judged_right(self, seed):
        """A loop is reported once it has begun, and a healthy run never."""
        world = self.play(seed)
        spans = world.spans
        named = {int(finding["span_id"], 16) for finding in judge_batch(Batch(spans)).findings}
        too_early = named & {span.span_id for span in spans[: world.onset]}
        return bool(named) == self.stuck and not too_early


# Kinds that are known to be missed. docs/accuracy.md says why.
MISSED = {"review_rounds_that_never_thin_out", "questions_that_breed_questions", "checking_the_check_of_the_check"}
KINDS = [
    Kind(name, module is stuck, script)
    for module in (stuck, healthy)
    for name, script in inspect.getmembers(module, inspect.isfunction)
    if script.__module__ == module.__name__
]
