import pytest

from spinwatch.demo.agent import Agent
from spinwatch.signals.repetition import Repetition
from tests.guard.test_guard import App, search


@pytest.fixture
def app():
    made = App()
    yield made
    made.provider.shutdown()


def test_the_signals_measure_a_step_once_however_many_guards_are_around_it(app, monkeypatch):
    measured, measure = [], Repetition.measure

    def noting(self, call, *rest):
        measured.append(call)
        return measure(self, call, *rest)

    monkeypatch.setattr(Repetition, "measure", noting)
    with app.guard() as outer, app.guard() as inner:
        for number in range(3):
            app.agent.use(search, query=f"topic {number}")
        assert [inner.check().stop, outer.check().stop] == [False, False]
    app.provider.force_flush()
    assert len(measured) == 6


def test_a_retry_with_other_work_is_not_stopped_for_the_loop_before_it(app):
    with app.tracer.start_as_current_span("request"):
        with app.guard() as first:
            for _ in range(30):
                app.agent.use(search, query="refund")
            assert first.check().reason == "no_progress"
        with app.guard() as second:
            Agent(app.tracer, "Write the reply.").say("No article covers refunds, so I will ask the customer.")
            assert not second.check().stop


def test_a_guard_around_several_jobs_adds_up_their_tokens(app):
    with app.guard(max_tokens=1) as outer:
        for task_type in ("plan", "write"):
            with app.guard(task_type=task_type):
                app.agent.say(f"The {task_type} is done.")
        assert outer.check().handoff.cost["model_calls"] == 2
