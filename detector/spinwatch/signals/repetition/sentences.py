"""Put what was repeated into words."""

from __future__ import annotations

from spinwatch.model.steps import ModelCall, ToolCall
from spinwatch.signals.repetition import terms
from spinwatch.signals.repetition.features import CallFeatures, Features, ReplyFeatures, RerunFeatures, Variation
from spinwatch.text.basics import clip

MODEL = "the model"
_EXCERPT_CHARS = 1_000
_MODEL_CALLS = {"length": "was cut off at the output limit", "empty": "came back empty"}


def describe(sums: terms.Terms, latest: Features, attempts: int) -> tuple[str, int, str]:
    """A finding's kind, how often the thing happened, and the words that follow its subject.

    `sums` are of each term over so many repeated `attempts`, of which this is the `latest`.
    """
    term = max(sums, key=lambda name: sums[name] * (name != terms.NEWS))
    if isinstance(latest, RerunFeatures):
        times = latest.times
        kind, words = "rerun", "failed in the same way in {} identical runs in a row"
    elif isinstance(latest, ReplyFeatures):
        times = attempts if latest.degenerate or term == terms.OLD_MESSAGE else attempts + 1
        kind, words = _of_reply(term, latest)
    else:
        times = attempts + 1 if latest.times == 1 else latest.times
        kind, words = _of_call(term, latest)
    return kind, times, words.format(times)


def excerpts(step: object, *, with_message: bool = False) -> dict[str, str]:
    texts: dict[str, str | None] = {}
    if isinstance(step, ToolCall):
        texts = {"arguments": step.arguments, "result": step.result}
    elif isinstance(step, ModelCall):
        texts = {"result": step.prompt.user_text} if with_message else {"text": step.text, "result": step.error}
    return {name: clip(text, _EXCERPT_CHARS) for name, text in texts.items() if text}


def _of_reply(term: str, said: ReplyFeatures) -> tuple[str, str]:
    if said.degenerate:
        return "repeated_line", "repeated one phrase over and over within a single reply"
    if term == terms.OLD_MESSAGE:
        return "old_message", "answered {} messages that brought nothing new"
    without_tools = " without a result from any tool" if term == terms.RESTATED_TEXT else ""
    return "restated_text", "said much the same thing {} times" + without_tools


def _of_call(term: str, call: CallFeatures) -> tuple[str, str]:
    same = "the same" if call.times > 1 else "nearly the same"
    what = f"failed in {same} way {{}} times" if call.failed else f"returned {same} result {{}} times"
    # The first that applies is used.
    choices = (
        (call.tool is None, "failed_model_call", f"{_MODEL_CALLS.get(call.why, 'refused the call')} {{}} times"),
        (call.by_state, "same_state", "left its state unchanged {} times"),
        (call.reply.waiting, "waiting", "said to wait or retry {} times, with nothing else changing"),
        (term == terms.SAME_REASONING, "same_reasoning", "was called {} times after the same reasoning, word for word"),
        (call.variation is Variation.NUDGED, "same_call", "was aimed at nearly the same spot {} times"),
        (call.repeats == call.times > 1 or call.variation is Variation.NONE, "same_call", f"{what} for the same call"),
        (call.variation is Variation.PAGED, "reworded_call", f"{what} for calls that differ only in a number"),
        (term == terms.REWORDED, "reworded_call", f"{what} for reworded calls"),
        (call.reply.nothing, "nothing_found", "found nothing {} times, for different calls"),
        (term == terms.OVERLAP and call.times == 1, "same_result", "returned only text that was seen before, {} times"),
        (True, "same_error" if call.failed else "same_result", f"{what} for different calls"),
    )
    return next((kind, words) for applies, kind, words in choices if applies)
