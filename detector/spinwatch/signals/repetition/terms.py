"""Turn an attempt's features into named terms. Each term has one weight, in `weights.json`."""

from __future__ import annotations

from spinwatch.settings import Settings
from spinwatch.signals.repetition.features import CallFeatures, Features, ReplyFeatures, RerunFeatures, Variation

Terms = dict[str, float]

# The same call with the same outcome, and nothing new between. It is the unit, so its weight is 1.
PLAIN_REPEAT = "plain_repeat"
# A failure that came before, after a change or from another call.
SAME_FAILURE = "same_failure"
# The same call with the same long result for the third time or more, straight after another repeat.
CYCLE = "cycle"
# The same outcome for the same question in other words, or under another number.
REWORDED = "reworded"
# A long result of which every part was seen.
OVERLAP = "overlap"
# Arguments and a result that were both mostly seen; and the same on a screen.
NEAR_REPEAT = "near_repeat"
SCREEN_RETRY = "screen_retry"
# What the model says beside a call that brought no news, or after it, was mostly said before.
SAME_WORDS = "same_words"
# A reply that calls no tool was mostly said before.
RESTATED_TEXT = "restated_text"
# The incoming message is an earlier one, or the agent's own words.
OLD_MESSAGE = "old_message"
# A new result, request or text. Its weight is the only negative one.
NEWS = "news"

# A model's own latency puts a second or two between calls; more than this is deliberate.
_PACED_SECONDS = 4.0
# An agent that rests this long between calls is watching something, whatever the reply says.
_WATCHING_SECONDS = 20.0
# For watching, and for polling without a pause.
_SOME_PATIENCE = 3.0
# The sketch errs a little, so this is all.
_ALL = 0.995


def terms_of(features: Features, settings: Settings, patience: float) -> Terms:
    if isinstance(features, RerunFeatures):
        return {PLAIN_REPEAT: features.times - 1.0}
    if isinstance(features, ReplyFeatures):
        return {PLAIN_REPEAT: settings.repetition.warn_after} if features.degenerate else _of_utterance(features)
    terms = _of_outcome(features)
    if patience == 1:
        return terms
    return {name: value if name == NEWS else value / patience for name, value in terms.items()}


def patience_for(outcome: Features, settings: Settings) -> float:
    """How many times less a repeat counts, since there is a reason to repeat it."""
    if not isinstance(outcome, CallFeatures):
        return 1.0
    tool = settings.tools.get(outcome.tool or "")
    if tool is not None and tool.patience is not None:
        return tool.patience
    timing = outcome.timing
    waits_as_told = outcome.reply.waiting and timing.gap >= _PACED_SECONDS
    if waits_as_told or outcome.counted or (outcome.failed and timing.backing_off):
        return settings.repetition.patience
    if outcome.reply.waiting or timing.rest >= _WATCHING_SECONDS:
        return min(settings.repetition.patience, _SOME_PATIENCE)
    return 1.0


def _of_utterance(said: ReplyFeatures) -> Terms:
    same_words = _ramp(said.words, 0.5, 1)
    if said.new_request:
        return {NEWS: 1 - same_words, SAME_WORDS: same_words}
    if said.after_tools:
        return {SAME_WORDS: same_words}
    restated = max(_ramp(said.words, 0.1, 0.8), _ramp(said.likeness, 0.15, 0.7))
    new_text = _ramp(said.new_shingles, 10, 40)
    return {
        RESTATED_TEXT: restated,
        OLD_MESSAGE: _ramp(said.message, 0.2, 0.6) * (1 - new_text),
        NEWS: new_text * (1 - restated),
    }


def _of_outcome(outcome: CallFeatures) -> Terms:
    if (outcome.repeats > 1 and not outcome.news_since) or (outcome.times > 1 and outcome.by_state):
        return {PLAIN_REPEAT: 1.0}
    if outcome.screen:
        terms = _on_a_screen(outcome)
    elif outcome.times > 1:
        terms = _of_known_outcome(outcome)
    else:
        terms = _of_new_outcome(outcome)
    if terms and terms.get(NEWS, 0) < 1:
        terms[SAME_WORDS] = _ramp(outcome.words, 0.5, 1)
    return terms


def _on_a_screen(outcome: CallFeatures) -> Terms:
    """Most of a screen is always seen, so that alone is neither a repeat nor news."""
    if outcome.repeats > 2 and not outcome.after_news:
        return {CYCLE: 1.0}
    retry = outcome.arguments * _ramp(outcome.result, 0.9, 1)
    if outcome.times > 1:
        return {SCREEN_RETRY: retry, SAME_FAILURE: float(outcome.failed)}
    return {SCREEN_RETRY: retry, NEWS: 1 - _ramp(outcome.result, 0.5, 1)}


def _of_known_outcome(outcome: CallFeatures) -> Terms:
    """No terms for a change: something else was done, with the usual receipt."""
    if outcome.repeats > 1:
        if outcome.failed or outcome.reply.nothing or outcome.falling_short:
            return {SAME_FAILURE: 1.0 + _ramp(outcome.repeats, 4, 8)}  # a few tries at a fix are normal
        # Otherwise a check or a chore that comes out as before, after something new.
        return {CYCLE: float(outcome.repeats > 2 and outcome.substantial and not outcome.after_news)}
    for_another_item = outcome.variation is Variation.NEXT_ITEM
    if outcome.failed and not (for_another_item and outcome.reply.nothing):
        return {SAME_FAILURE: 1.0}
    if outcome.variation in (Variation.REWORDED, Variation.RENUMBERED) and not outcome.reply.receipt:
        return {REWORDED: 1.0}
    return {OVERLAP: 1.0} if outcome.substantial and not for_another_item else {}


def _of_new_outcome(outcome: CallFeatures) -> Terms:
    same_call = outcome.variation is Variation.NONE
    near_repeat = _ramp(outcome.arguments, 0.3, 0.9) * _ramp(outcome.result, 0.4, 0.8)
    if outcome.failed and not (same_call and outcome.news_since):
        term = REWORDED if outcome.variation is Variation.REWORDED else NEAR_REPEAT
        return {term: near_repeat, NEWS: 1 - _ramp(outcome.result, 0.3, 0.8)}
    if same_call:
        return {NEWS: 1.0}  # whatever differs is what the agent asked to see
    if outcome.variation is Variation.REWORDED and outcome.substantial and outcome.result > 0.7:
        return {REWORDED: _ramp(outcome.result, 0.6, 0.9)}
    if outcome.echo or outcome.reply.receipt:
        return {}
    if outcome.result >= _ALL and outcome.substantial:
        return {OVERLAP: 1.0}
    if outcome.result >= _ALL and outcome.variation is not Variation.NEXT_ITEM:
        return {NEAR_REPEAT: near_repeat}
    return {NEWS: 1.0}


def _ramp(value: float, low: float, high: float) -> float:
    """0 up to `low`, 1 from `high` on, and a straight line between."""
    if value <= low:
        return 0.0
    return 1.0 if value >= high else (value - low) / (high - low)
