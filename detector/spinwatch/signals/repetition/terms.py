"""Turn an attempt's features into named terms. Each term has one weight, in `weights.json`."""

from __future__ import annotations

from spinwatch.settings import Settings
from spinwatch.signals.repetition.features import CallFeatures, Features, ReplyFeatures, RerunFeatures, Variation

Terms = dict[str, float]

# The same call with the same outcome, and nothing new between. It is the unit, so its weight is 1.
PLAIN_REPEAT = "plain_repeat"
# A failure that came before, after a change or from another call.
SAME_FAILURE = "same_failure"
# The same call with the same long result, straight after another repeat; and the same on a screen.
CYCLE = "cycle"
SCREEN_CYCLE = "screen_cycle"
# The same outcome for the same question in other words, or for the next page.
REWORDED = "reworded"
# A stock answer of failure or of nothing found, for a guess.
FRUITLESS = "fruitless"
# A long result of which every part was seen.
OVERLAP = "overlap"
# Arguments and a screen that were both mostly seen.
SCREEN_RETRY = "screen_retry"
# Arguments that barely differ from earlier ones, for a result that is not plainly new.
SAME_ARGUMENTS = "same_arguments"
# What the model says beside a call that brought no news, or after it, was mostly said before.
SAME_WORDS = "same_words"
# The model's reasoning comes back word for word.
SAME_REASONING = "same_reasoning"
# A reply that calls no tool was mostly said before.
RESTATED_TEXT = "restated_text"
# The incoming message is an earlier one, or the agent's own words.
OLD_MESSAGE = "old_message"
# A new result, request, text or piece of work. Its weight is the only negative one.
NEWS = "news"

# A model's own latency puts a second or two between calls; more than this is deliberate.
_PACED_SECONDS = 4.0
# An agent that rests this long between calls is watching something, whatever the reply says.
_WATCHING_SECONDS = 20.0
# For watching, and for polling without a pause.
_SOME_PATIENCE = 3.0
# The table of what was seen forgets a little, so this is all.
_ALL = 0.97
# A shorter answer that different calls share is their receipt, whatever its words.
_STOCK_CHARS = 300
# The news in a result that only has other numbers, or that is one more error.
_LITTLE = 0.3
# The same call, and one about another thing, are not earlier calls slightly changed.
_NO_TWEAKS = (Variation.NONE, Variation.NEXT_ITEM, Variation.GUESS)


def terms_of(features: Features, settings: Settings, patience: float) -> Terms:
    if isinstance(features, CallFeatures):
        terms = _of_call(features)
        if patience == 1:
            return terms
        return {name: value if name == NEWS else value / patience for name, value in terms.items()}
    if isinstance(features, RerunFeatures):
        return {PLAIN_REPEAT: features.times - 1.0}
    return {PLAIN_REPEAT: settings.repetition.warn_after} if features.degenerate else _of_reply(features)


def patience_for(call: Features, settings: Settings) -> float:
    """How many times less a repeat counts, since there is a reason to repeat it."""
    if not isinstance(call, CallFeatures):
        return 1.0
    tool = settings.tools.get(call.tool or "")
    if tool is not None and tool.patience is not None:
        return tool.patience
    waits_as_told = call.reply.waiting and call.timing.gap >= _PACED_SECONDS
    if waits_as_told or call.counted or (call.failed and call.timing.backing_off):
        return settings.repetition.patience
    if call.reply.waiting or call.timing.rest >= _WATCHING_SECONDS:
        return min(settings.repetition.patience, _SOME_PATIENCE)
    return 1.0


def _of_reply(said: ReplyFeatures) -> Terms:
    same_words = _ramp(said.words, 0.5, 1)
    if said.new_request:
        return {NEWS: 1 - same_words, SAME_WORDS: same_words}
    if said.after_tools:
        return {SAME_WORDS: same_words}
    new_text = _ramp(said.new_bytes, 60, 240)
    restated = max(_ramp(said.words, 0.1, 0.8), _ramp(said.likeness, 0.15, 0.7))
    old_message = _ramp(said.message, 0.2, 0.6) * (1 - new_text)
    if said.handed_on:  # agents that answer each other may be working together, unless they have next to nothing to say
        old_message *= 0.65 * (1 - _ramp(said.new_bytes, 50, 75))
    return {RESTATED_TEXT: restated, OLD_MESSAGE: old_message, NEWS: new_text * (1 - restated)}


def _of_call(call: CallFeatures) -> Terms:
    if (call.repeats > 1 and not call.news_since) or (call.times > 1 and call.by_state):
        return {PLAIN_REPEAT: 1.0}
    if call.reasoning > 0.7:
        return {SAME_REASONING: _ramp(call.reasoning, 0.7, 0.95)}
    if call.screen:
        terms = _on_a_screen(call)
    elif call.times > 1 or (call.stock and call.variation is not Variation.NONE):
        terms = _of_known_outcome(call)
    else:
        terms = _of_new_outcome(call)
    if call.words and terms and terms.get(NEWS, 0) < 1:
        terms[SAME_WORDS] = _ramp(call.words, 0.5, 1)
    is_a_chore = call.calls > 1 and not (call.failed or call.reply.nothing)
    if call.arguments and not (is_a_chore or call.screen or call.variation in _NO_TWEAKS):
        terms[SAME_ARGUMENTS] = _ramp(call.arguments, 0.7, 1)
    return terms


def _on_a_screen(call: CallFeatures) -> Terms:
    """Most of a screen is always seen, so that alone is neither a repeat nor news."""
    if call.repeats > 2 and not call.after_news:
        return {SCREEN_CYCLE: 1.0}
    retry = call.arguments * _ramp(call.result, 0.9, 1)
    if call.times > 1:
        return {SCREEN_RETRY: retry, SAME_FAILURE: float(call.failed)}
    return {SCREEN_RETRY: retry, NEWS: 1 - _ramp(call.result, 0.5, 1)}


def _of_known_outcome(call: CallFeatures) -> Terms:
    """No terms for a change: something else was done, with the usual receipt."""
    if call.repeats > 1:
        if call.failed or call.reply.nothing:
            return {SAME_FAILURE: 1.0 + _ramp(call.repeats, 4, 8)}  # a few tries at a fix are normal
        # Otherwise a check or a chore that comes out as before, after something new.
        is_a_cycle = call.substantial and not (call.after_news or call.after_edit)
        return {CYCLE: 1.5 * _ramp(call.repeats, 1.75, 3.25) if is_a_cycle else 0.0}
    if call.failed and call.times > 1 and not call.reply.nothing:
        return {SAME_FAILURE: 1.0}
    if call.variation in (Variation.REWORDED, Variation.PAGED) and not call.reply.receipt:
        return {REWORDED: 1.0}
    is_next_item = call.variation is Variation.NEXT_ITEM
    if call.reply.nothing or call.failed:
        if is_next_item and call.reply.nothing:
            return {}  # for an item that the agent was given, that is the answer
        is_clear = call.after_failure and not (is_next_item or call.reply.silent)
        return {FRUITLESS: 1.0 if is_clear or call.reply.refusal else 0.5}
    is_long = call.substantial and call.size > _STOCK_CHARS
    return {OVERLAP: 1.0} if is_long and not (is_next_item or call.after_edit) else {}


def _of_new_outcome(call: CallFeatures) -> Terms:
    same_call = call.variation is Variation.NONE
    if call.failed and not (same_call and call.news_since):
        news = 1 - _ramp(call.result, 0.3, 0.8)
        return {NEWS: news * _LITTLE if call.after_failure else news}
    if same_call:  # whatever differs is what the agent asked to see
        return {NEWS: _LITTLE if call.same_wording else 1.0}
    if call.substantial and not call.after_edit:
        if call.result > 0.7 and call.variation in (Variation.REWORDED, Variation.PAGED, Variation.GUESS):
            return {REWORDED: _ramp(call.result, 0.6, 0.9)}
        if call.result >= _ALL:
            return {OVERLAP: 1.0}
    return {} if call.echo or call.reply.receipt else {NEWS: 1.0}


def _ramp(value: float, low: float, high: float) -> float:
    """0 up to `low`, 1 from `high` on, and a straight line between."""
    if value <= low:
        return 0.0
    return 1.0 if value >= high else (value - low) / (high - low)
