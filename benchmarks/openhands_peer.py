"""OpenHands' StuckDetector and Spinwatch on the same steps. Optional: needs Python 3.12 and openhands-sdk."""

import json
import os
import time
from itertools import islice
from statistics import median

from benchmarks.workload import row, runs
from spinwatch import Settings
from spinwatch.dialects.reader import Reader
from spinwatch.engine.engine import Engine
from spinwatch.engine.run.agents import Agent
from spinwatch.signals import base
from spinwatch.signals.repetition.weights import SHIPPED
from spinwatch.text.similarity import word_similarity

# Without these, importing the SDK fetches a price list and prints a banner.
os.environ |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "OPENHANDS_SUPPRESS_BANNER": "1"}

from openhands.sdk import Action, Observation
from openhands.sdk.conversation.stuck_detector import StuckDetector
from openhands.sdk.event import ActionEvent, ObservationEvent
from openhands.sdk.llm import MessageToolCall

ROUNDS, SETTINGS = 21, Settings()


class Search(Action):
    query: str
    page: int


class Found(Observation):
    pass


class History(list):
    """The one method of a conversation's state that the detector uses, at its cheapest."""

    def active_branch(self, limit: int) -> list:
        return self[-limit:]


def events(call) -> list:
    names = {"tool_name": call.name, "tool_call_id": call.call_id}
    asked = MessageToolCall(id=call.call_id, name=call.name, arguments=call.arguments, origin="completion")
    action = ActionEvent(
        thought=[], action=Search(**json.loads(call.arguments)), tool_call=asked, llm_response_id="r", **names
    )
    return [action, ObservationEvent(observation=Found.from_text(call.result), action_id=action.id, **names)]


def timed(work, steps: int) -> float:
    started = time.process_time()
    work()
    return (time.process_time() - started) * 1e6 / steps


def main() -> None:
    reader, (spans,) = Reader(SETTINGS), islice(runs(2_000), 1)
    steps = [reader.step(span) for span in spans[:-1]]
    pairs = [events(step.tool) for step in steps if step.tool]
    observations = [
        base.Observation(
            step=each.tool or each.model,
            start=each.start,
            end=each.end,
            number=0,
            tokens=0,
            cost=0,
            median=None,
            settings=SETTINGS,
            similarity=word_similarity,
        )
        for each in steps
    ]

    def theirs() -> None:
        detector = StuckDetector(history := History())
        for pair in pairs:
            history += pair
            if detector.is_stuck():
                raise RuntimeError("the workload is not a loop")

    def signals() -> None:
        agent = Agent()
        for observation in observations:
            agent.observe(observation, SHIPPED)

    def engine() -> None:
        whole = Engine(SETTINGS, print)
        for step in steps:
            whole.add(step)

    rounds = [[timed(work, len(pairs)) for work in (theirs, signals, engine)] for _ in range(ROUNDS)]
    names = "OpenHands' StuckDetector", "Spinwatch's repetition and verifier signals", "Spinwatch's whole engine"
    for index, name in enumerate(names):
        ratio, micros = median(each[index] / each[0] for each in rounds), median(each[index] for each in rounds)
        row(f"{name}, a call and its result", f"{ratio:.2f} × ({micros:.0f} µs)")


if __name__ == "__main__":
    main()
