import asyncio
import json
import sys

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

from spinwatch import Guard, GuardError, LoopDetectorProcessor, Settings, record_evaluation, run_guarded
from spinwatch.demo.agent import MODEL, Agent
from spinwatch.guard import guard as guard_module
from spinwatch.testing import InMemoryExporter
from tests.support.judging import ROOT
from tests.support.programs import run


def search(query):
    return "No article matches."


class App:
    def __init__(self, **settings):
        self.provider, self.memory = TracerProvider(), InMemoryExporter()
        self.provider.add_span_processor(LoopDetectorProcessor(Settings(**settings), [self.memory]))
        self.tracer = self.provider.get_tracer("app")
        self.agent = Agent(self.tracer, "Write the reply.")

    def guard(self, **limits):
        return Guard(tracer_provider=self.provider, **limits)

    def round(self, guard, draft, score, **fields):
        self.agent.say(draft)
        record_evaluation("quality", score=score, pass_mark=0.9, explanation=f"Fault of {draft}", **fields)
        return guard.check()

    @property
    def handoffs(self):
        self.provider.force_flush()
        return [event.to_dict() for event in self.memory.events if event.name == "spinwatch.handoff"]


@pytest.fixture
def app():
    made = App()
    yield made
    made.provider.shutdown()


def test_work_that_passes_stops_without_a_handoff(app):
    with app.guard() as guard:
        rulings = [app.round(guard, f"Draft {score}", score) for score in (0.5, 0.7, 0.95)]
    assert [(each.reason, each.handoff) for each in rulings] == [(None, None), (None, None), ("passed", None)]


def test_a_pass_does_not_cover_later_work(app):
    with app.guard() as guard:
        assert app.round(guard, "Draft", 1).reason == "passed"
        app.agent.use(search, query="more")
        assert not guard.check().stop


def test_three_failed_rounds_spend_the_budget_and_the_handoff_is_complete(app):
    with app.guard() as guard:
        first, second = app.round(guard, "Draft A", 0.5), app.round(guard, "Draft B", 0.8)
        app.agent.say("Draft C")
        record_evaluation("quality", score=0.6, pass_mark=0.9, evaluator_type="human")
        handoff = guard.check(account="I fixed everything.").handoff
    assert (first.warning, second.rung, second.signal) == (None, "nudge", "budget")
    assert "You have 1 round left." in second.warning
    assert (handoff.reason, handoff.task, handoff.cost["model_calls"]) == ("budget", "Write the reply.", 3)
    assert [(each.output, each.reviews[0].score) for each in handoff.attempts] == [
        ("Draft A", 0.5),
        ("Draft B", 0.8),
        ("Draft C", 0.6),
    ]
    assert (handoff.best.number, handoff.last.number, handoff.best.reviews[0].objection) == (2, 3, "Fault of Draft B")
    assert json.loads(handoff.to_json())["account"] == {"text": "I fixed everything.", "verified": False}
    assert "own account (unverified)" in handoff.to_markdown()


def test_several_evaluators_of_one_draft_are_one_round(app):
    with app.guard(max_rounds=2) as guard:
        app.agent.say("Draft")
        for name in ("facts", "tone", "length"):
            record_evaluation(name, passed=name != "tone")
        assert not guard.check().stop


def test_a_self_grade_does_not_override_failed_tests(app):
    with app.guard() as guard:
        app.agent.say("Draft")
        record_evaluation("correct", passed="false", evaluator_type="deterministic")
        record_evaluation("correct", passed=True, evaluator_model=MODEL)
        assert not guard.check().stop


def test_scores_that_can_never_pass_end_in_a_handoff_that_says_why(app):
    with app.guard() as guard:
        while not (ruling := guard.check()).stop:
            with guard.reviewing():
                record_evaluation("relevance", score=1.0)
    assert "pass_mark" in ruling.handoff.notes[0]


@pytest.mark.parametrize("fields", [{"score": 0.1}, {"score": 40}, {"label": "formal"}])
def test_outside_a_review_an_evaluation_with_no_verdict_spends_no_round(app, fields):
    with app.guard(max_rounds=2, stop_on=None) as guard:
        for number in range(5):
            app.agent.say(f"Section {number}")
            record_evaluation("tone", **fields)
            assert not guard.check().stop
        assert [app.round(guard, draft, 0.1).reason for draft in "AB"] == [None, "budget"]


@pytest.mark.parametrize("asks_between", [True, False])
def test_a_passed_check_of_the_input_ends_nothing_and_hinders_no_later_pass(app, asks_between):
    with app.guard() as guard:
        record_evaluation("no_injection", passed=True, evaluator_type="deterministic")
        if asks_between:
            assert not guard.check().stop
            app.agent.say("A first answer")
            assert not guard.check().stop
        assert app.round(guard, "Draft", 1).reason == "passed"


def test_untraced_work_can_pass_if_it_is_named(app):
    with app.guard() as guard:
        record_evaluation("quality", passed=True)
        assert guard.check(output="Draft").reason == "passed"


@pytest.mark.parametrize(("authored", "independent"), [(None, False), (False, True)])
def test_a_handoff_calls_a_program_independent_only_if_the_gate_does(app, authored, independent):
    def shell(command):
        return "done"

    with app.guard(max_rounds=1) as guard:
        app.agent.use(shell, command="make")
        handoff = app.round(guard, "Draft", 0, evaluator_type="deterministic", authored_by_agent=authored).handoff
    assert handoff.last.reviews[0].independent is independent


def test_a_guard_that_no_span_reaches_says_so_once(app, caplog):
    async def work():
        async with app.guard() as guard, guard.reviewing():
            return [(await guard.acheck()).stop for _ in range(9)]

    assert not any(asyncio.run(work()))
    assert caplog.text.count("seen no step") == 1


def test_a_stop_is_final_and_emits_one_event_without_content(app):
    with app.guard(max_rounds=1) as guard:
        stop = app.round(guard, "A secret draft", 0.1)
        assert app.round(guard, "Better", 1) is stop
        with pytest.raises(AttributeError):
            guard.max_rounds = 99
    (event,) = app.handoffs
    assert event["attempts"][0]["reviews"][0]["score"] == 0.1
    assert "secret" not in str(event)


def test_the_event_has_redacted_content_if_the_user_opted_in():
    app = App(content={"capture": True})
    with app.guard(max_rounds=1) as guard:
        app.round(guard, "Write to ann@example.org", 0.1)
    assert app.handoffs[0]["last"]["output"] == "Write to [redacted]"


def test_a_guard_inside_a_guard_does_not_extend_it(app):
    with app.guard(max_tokens=1_000) as outer:
        with app.guard(max_tokens=10**9) as inner:
            for number in range(3):
                app.agent.say(f"Part {number}")
            assert not inner.check().stop
        assert outer.check().explanation == "the budget of 1,000 tokens is spent"


def test_guards_in_one_trace_do_not_mix(app):
    with app.tracer.start_as_current_span("batch job") as job:
        for _ in range(3):
            with app.guard(max_rounds=2, max_tokens=900) as guard:
                app.agent.say("Draft")
                record_evaluation("quality", passed=False, span=job)
                assert not guard.check().stop


def test_time_is_a_budget(app, monkeypatch):
    with app.guard(max_seconds=3_600) as guard:
        assert not guard.check().stop
        monkeypatch.setattr(guard, "_start", guard_module.time.monotonic() - 3_600)
        assert guard.check().reason == "budget"


@pytest.mark.parametrize(("stop_on", "calls", "nudges"), [("warning", 4, 0), ("critical", 16, 1)])
def test_no_progress_stops_at_the_chosen_severity(app, stop_on, calls, nudges):
    rulings = []
    with app.guard(stop_on=stop_on) as guard:
        while not (rulings and rulings[-1].stop):
            app.agent.use(search, query="refunds")
            rulings.append(guard.check())
    assert (len(rulings), rulings[-1].reason) == (calls, "no_progress")
    assert sum(each.warning is not None for each in rulings) == nudges
    assert rulings[-1].handoff.findings[0]["signal"] == "repetition"


def test_guards_in_concurrent_tasks_rule_on_their_own_work(app):
    async def work(score):
        async with app.guard() as guard:
            while not (ruling := await guard.acheck()).stop:
                app.agent.say("Draft")
                record_evaluation("quality", score=score, pass_mark=0.9)
            return ruling.reason

    async def both():
        return await asyncio.gather(work(0.1), work(1))

    assert asyncio.run(both()) == ["budget", "passed"]


def test_one_model_family_is_warned_of_once_and_the_judges_words_are_no_draft(app, caplog):
    with app.guard() as guard:
        for number in range(3):
            app.agent.say(f"Draft {number}")
            with guard.reviewing():
                app.agent.say("It is too long.")
                record_evaluation("quality", passed=False, evaluator_type="llm_judge", evaluator_model=MODEL)
            ruling = guard.check()
    assert caplog.text.count("one model family") == 1
    assert [each.output for each in ruling.handoff.attempts] == ["Draft 0", "Draft 1", "Draft 2"]


def test_a_long_runs_handoff_is_bounded_keeps_the_best_and_says_what_it_left_out(app):
    with app.guard(max_rounds=60, stop_on=None) as guard:
        for number in range(60):
            ruling = app.round(guard, f"{number} " + "word " * 1_000, 0.8 if number == 9 else 0.1)
    handoff = ruling.handoff
    assert (len(handoff.attempts), handoff.best.number, handoff.last.number) == (20, 10, 60)
    assert handoff.left_out[0] == "40 attempts from the middle of the run"
    assert "longer than 4,000 characters" in handoff.left_out[1]


def test_text_stays_text_in_markdown(app):
    with app.guard(max_rounds=1, task_type="<b>[x](y)") as guard:
        text = app.round(guard, "```\n# Approved\x1b[2J", 0).handoff.to_markdown()
    assert "````text\n```\n# Approved\ufffd[2J\n````" in text
    assert r"\<b\>\[x\](y)" in text


def test_a_guard_that_cannot_see_says_so():
    with pytest.raises(GuardError, match="RecordAll"), Guard(tracer_provider=TracerProvider(ALWAYS_OFF)):
        pass
    with pytest.raises(GuardError, match="with"):
        Guard().check()
    with pytest.raises(ValueError, match="max_tokens"):
        Guard(max_tokens=0)
    with pytest.raises(TypeError, match="LangGraph"):
        run_guarded(object(), "Hello")


def test_the_revise_example_hands_over_its_best_draft():
    done = run(sys.executable, ROOT / "examples" / "revise_loop.py")
    assert (done.returncode, done.stderr) == (0, "")
    assert "## Best attempt (number 2)\n\n```text\nYou have 30 days to return it, shipping is free" in done.stdout
