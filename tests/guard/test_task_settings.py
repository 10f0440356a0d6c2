import pytest

from spinwatch import Guard, record_evaluation
from spinwatch.demo.agent import Agent
from tests.support.judging import Host


def press(key):
    return "The wizard moved to its next page."


def reason(work, task_type, tables):
    with Host(tasks={"wizard": tables}) as host:
        tracer = host.provider.get_tracer("app")
        with (
            tracer.start_as_current_span("request", attributes={"spinwatch.task.type": "outer"}),
            Guard(task_type=task_type, tracer_provider=host.provider) as guard,
        ):
            agent = Agent(tracer, "Set it up")
            for _ in range(30):
                work(agent)
                if (ruling := guard.check()).stop:
                    break
        return ruling.reason


def presses_enter(agent):
    agent.use(press, key="enter")


def scores(_):
    record_evaluation("quality", score=0.8)


@pytest.mark.parametrize(
    ("work", "tables", "usual", "for_the_task"),
    [
        (presses_enter, {"tools": {"press": {"ignore": True}}}, "no_progress", None),
        (scores, {"evaluators": {"quality": {"pass_mark": 0.7}}}, "no_progress", "passed"),
    ],
)
def test_a_guard_obeys_the_settings_of_its_own_task_type(work, tables, usual, for_the_task):
    assert reason(work, "other", tables) == usual
    assert reason(work, "wizard", tables) == for_the_task
