"""Steps, verdicts of every kind, waits and restarts in any order, against a short model of the gate's rules."""

import time
from collections import Counter, namedtuple
from contextlib import ExitStack

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from spinwatch.reflections.workflow import Workflow
from tests.support.history import Station
from tests.support.stores import new_place
from tests.support.traces import Trace

FAMILY = {"gpt-4o": "openai", "o3-mini": "openai", "claude-opus-4": "anthropic", "gemini-2.5-pro": "google"}
Who = namedtuple("Who", "by who model authored", defaults=(None, None, None))
Said = namedtuple("Said", "name who passed whole")
EVALUATORS = [
    Who("human", "ann@example.com"),
    Who("human", "bo@example.com"),
    Who("deterministic"),
    Who("deterministic", "ci", authored=False),
    Who("deterministic", authored=True),
    Who("llm_judge", model="claude-opus-4"),
    Who("llm_judge", model="o3-mini"),
    Who("llm_judge", model="mystery"),
    Who(None),
]
OUTCOMES = [
    ({"label": "fail"}, False),
    ({"score": 0.1, "mark": 0.5}, False),
    ({"label": "pass"}, True),
    ({"score": 0.1}, None),
]


def deserves_entry(run):
    """The rules. `run.latest` holds each evaluator's latest verdict, with the count of steps when it was given."""

    def independent(who):
        other_family = who.model in FAMILY and FAMILY[who.model] not in map(FAMILY.get, run.workers)
        return who.by == "human" or who.authored is False or other_family

    verdicts = [(said, steps == run.steps) for said, steps in run.latest.values() if independent(said.who)]
    passes = {said.name for said, _ in verdicts if said.passed}
    whole_passes = [said for said, fresh in verdicts if said.passed and fresh and said.whole]
    by_people = {said.name for said in whole_passes if said.who.by == "human"}
    failures = [said for said, fresh in verdicts if fresh and not said.passed and said.name not in passes]
    passed_overall = any(said.name == "overall" for said in whole_passes)
    return run.finished and not passed_overall and any(said.whole or not by_people for said in failures)


class ModelRun:
    def __init__(self):
        # Just before the detector starts, as a run is that a restart cuts.
        self.trace = Trace(start=time.time() - 100)
        self.steps = 0
        self.finished = False
        self.workers = set()
        self.latest = {}
        self.sent = []


runs = st.integers(0, 1)


class Gate(RuleBasedStateMachine):
    def __init__(self, database):
        super().__init__()
        self.database = database
        self.stack = ExitStack()

    @initialize()
    def begin(self):
        self.station = Station(self.stack.enter_context(new_place(self.database)))
        self.runs = [ModelRun(), ModelRun()]
        self.settled = False
        for number in range(2):
            self.step(number, "gpt-4o")

    def teardown(self):
        if hasattr(self, "station"):
            self.wait(5)
            self.the_entries_are_those_that_the_rules_give()
            self.station.stop()
            self.stack.close()

    @rule(number=runs, model=st.sampled_from(["gpt-4o", "gpt-4o", "claude-opus-4"]))
    def step(self, number, model):
        run = self.runs[number]
        if not run.finished:
            run.steps += 1
            run.workers.add(model)
            self._send(run, run.trace.model(calls="edit", model=model), run.trace.tool("edit", run.steps, "saved"))

    @rule(number=runs)
    def finish(self, number):
        run = self.runs[number]
        if not run.finished:
            run.finished = True
            self._send(run, run.trace.spans[-1])

    @rule(
        number=runs,
        name=st.sampled_from(["rubric", "overall"]),
        who=st.sampled_from(EVALUATORS),
        outcome=st.sampled_from(OUTCOMES),
        whole=st.booleans(),
        by_command=st.booleans(),
    )
    def verdict(self, number, name, who, outcome, whole, by_command):
        run = self.runs[number]
        fields, passed = outcome
        trace = run.trace
        trace.wait(0.1)
        span_id = 0 if whole else trace.steps[-1].span_id
        if by_command:
            evaluator = {"evaluator_type": who.by, "evaluator_id": who.who, "evaluator_model": who.model}
            said = {"label": fields.get("label"), "score": fields.get("score"), "pass_mark": fields.get("mark")}
            evaluator |= {"authored_by_agent": who.authored is True, "held_out": who.authored is False}
            self.station.verdict(trace, name=name, span_id=span_id, at=trace.now, **evaluator, **said)
            self.settled = False
        else:
            trace.score_late(name, after=0, on=None if whole else trace.steps[-1], **who._asdict(), **fields)
            self._send(run, trace.logs[-1])
        if passed is not None:
            run.latest[name, who] = Said(name, who, passed, whole), run.steps

    @rule(number=runs, data=st.data())
    def resend(self, number, data):
        self.station.feed(data.draw(st.sampled_from(self.runs[number].sent)))
        self.settled = False

    @rule(seconds=st.sampled_from([5, 1_000, 100_000]))
    def wait(self, seconds):
        self.station.wait(seconds)
        self.station.wait()
        self.settled = True

    @rule()
    def restart(self):
        self.station.restart()

    @precondition(lambda self: self.settled)
    @invariant()
    def the_entries_are_those_that_the_rules_give(self):
        standing = self._standing()
        assert [standing[run.trace.trace_id] for run in self.runs] == [deserves_entry(run) for run in self.runs]

    @invariant()
    def no_run_has_two(self):
        assert max(self._standing().values(), default=0) <= 1

    def _standing(self):
        book = Workflow(self.station.journal).read()
        assert book.withdrawn <= book.entries.keys()
        return Counter(int(each["trace_id"], 16) for key, each in book.entries.items() if key not in book.withdrawn)

    def _send(self, run, *items):
        run.sent += items
        self.station.feed(*items)
        self.settled = False


def test_the_gate_follows_its_rules(database):
    examples = settings().max_examples // (2 if database is None else 4)
    run_state_machine_as_test(lambda: Gate(database), settings=settings(max_examples=examples, stateful_step_count=40))
