"""Put the terms that raised the level into words."""

from __future__ import annotations

from msgspec import Struct

from spinwatch.signals.repetition import terms
from spinwatch.signals.repetition.features import CallFeatures, Features, ReplyFeatures, RerunFeatures, Variation

_MODEL_CALLS = {"length": "was cut off at the output limit", "empty": "came back empty"}


class Description(Struct, frozen=True):
    """The kind of a finding, how often the thing happened, and the words that follow its subject."""

    kind: str
    times: int
    words: str


def describe(term: str, latest: Features, attempts: int) -> Description:
    """`term` added the most to the level, over `attempts` repeated attempts, of which this is the `latest`."""
    if isinstance(latest, RerunFeatures):
        return Description("rerun", latest.times, f"failed in the same way in {latest.times} identical runs in a row")
    if isinstance(latest, ReplyFeatures):
        return _of_utterance(term, latest, attempts + 1)
    return _of_outcome(term, latest, max(latest.times, attempts + 1) if latest.times == 1 else latest.times)


def _of_utterance(term: str, said: ReplyFeatures, times: int) -> Description:
    if said.degenerate:
        return Description("repeated_line", 1, "repeated one phrase over and over within a single reply")
    if term == terms.OLD_MESSAGE:
        return Description("old_message", times - 1, f"answered {times - 1} messages that brought nothing new")
    without_tools = " without a result from any tool" if term == terms.RESTATED_TEXT else ""
    return Description("restated_text", times, f"said much the same thing {times} times{without_tools}")


def _of_outcome(term: str, outcome: CallFeatures, times: int) -> Description:
    if outcome.tool is None:
        return Description(
            "failed_model_call", times, f"{_MODEL_CALLS.get(outcome.why, 'refused the call')} {times} times"
        )
    if outcome.by_state:
        return Description("same_state", times, f"left its state unchanged {times} times")
    if outcome.reply.waiting:
        return Description("waiting", times, f"said to wait or retry {times} times, with nothing else changing")
    same = "the same" if outcome.times > 1 else "nearly the same"
    what = f"failed in {same} way" if outcome.failed else f"returned {same} result"
    if outcome.repeats > 1 and outcome.variation is Variation.NUDGED:
        return Description("same_call", times, f"was aimed at nearly the same spot {times} times")
    if outcome.repeats == outcome.times > 1 or (outcome.times == 1 and outcome.variation is Variation.NONE):
        return Description("same_call", times, f"{what} {times} times for the same call")
    if term == terms.REWORDED:
        calls = "calls that differ only in a number" if outcome.variation is Variation.RENUMBERED else "reworded calls"
        return Description("reworded_call", times, f"{what} {times} times for {calls}")
    if term == terms.OVERLAP and outcome.times == 1:
        return Description("same_result", times - 1, f"returned only text that was seen before, {times - 1} times")
    return Description(
        "same_error" if outcome.failed else "same_result", times, f"{what} {times} times for different calls"
    )
