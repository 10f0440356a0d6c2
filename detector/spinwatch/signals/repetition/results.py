"""What an agent's tools were asked, and what they answered."""

from __future__ import annotations

import re
from functools import partial

from msgspec import Struct

from spinwatch.bounded import BoundedDict
from spinwatch.model.steps import ToolCall
from spinwatch.signals.repetition import variation
from spinwatch.signals.repetition.features import CallFeatures, Timing, Variation
from spinwatch.signals.repetition.fields import MovingFields
from spinwatch.signals.repetition.tally import Tally
from spinwatch.text.basics import digest, ends
from spinwatch.text.masking import call_digest, mask, mask_ends, outline, plain_call, unescaped
from spinwatch.text.replies import final_error, kind_of
from spinwatch.text.seen import RecentText, SeenPieces
from spinwatch.text.similarity import Similarity, tokens

_TABLE_BYTES = 8_192
_RECENT_CHARS = 2_000
_TOOLS = 6
# Longer arguments and results are not compared by their words.
_SHORT_CALL_CHARS = 600
_SHORT_RESULT_CHARS = 400
_RECEIPT_CHARS = 100
# This much of a failure tells whether it is a new one.
_FAILURE_CHARS = 2_000
# Up to this seen share of a result, no term looks at the arguments.
_PLAINLY_NEW = 0.7
_SCREEN_CHARS = 1_000
_SCREEN_SHARE = 0.8
# For this many calls, an edit explains why the agent looks at what it has seen.
_AFTER_AN_EDIT = 3
# After this many listed items in a row, a tool is working through a list.
_A_LIST = 3
_WHOLE_NUMBER = re.compile(r"(?<![\d.])(?:\d{1,3}(?:,\d{3}){1,3}|\d{1,9})")


class _Tool(Struct):
    """One tool's latest calls."""

    calls: int = 0
    # Its latest arguments if they were short, and the words of its last three short answers.
    arguments: str = ""
    answers: tuple[str, ...] = ()
    # How many times in a row it was asked about an item that had been listed.
    items: int = 0


class Results:
    """One agent's memory of calls and their outcomes."""

    def __init__(self) -> None:
        self.arguments = RecentText(_RECENT_CHARS)
        self._latest = CallFeatures(tool=None, timing=Timing(), failed=False, times=0)
        self._pieces = SeenPieces(_TABLE_BYTES)
        self._fields = MovingFields()
        self._tally = Tally()
        self._tools: BoundedDict[str, _Tool] = BoundedDict(_TOOLS)
        # Where items to work on come from: the requests, if they are known, and the latest results.
        self._requests = RecentText(_RECENT_CHARS)
        self._listings = RecentText(_RECENT_CHARS)
        # Counts of requests, of new calls, of things learned or changed, and of calls since the last edit.
        self._request = 0
        self._new_calls = 0
        self._news = 0
        self._since_edit = _AFTER_AN_EDIT
        # The last two, each with its call. One may state how much there is to do.
        self._short_results: tuple[tuple[int, str], ...] = ()

    def new_request(self, text: str | None = None) -> None:
        """What went well for one request may rightly be done again for the next. Failures are remembered."""
        self._news += 1
        self._request += 1
        if text:
            self._requests.add(text)
        if not self._latest.failed:
            self._pieces = SeenPieces(_TABLE_BYTES)

    def add_failed_model_call(self, why: str, error: str | None, timing: Timing) -> CallFeatures:
        # No number in a provider's refusal shows progress.
        outcome = outline(f"{why} {mask(ends(error or '', _SHORT_RESULT_CHARS))}")
        found = CallFeatures(tool=None, timing=timing, failed=True, why=why, outcome=outcome)
        found.times, found.news_since = self._tally.add(outcome + self._request, self._news)
        found.repeats = found.times
        return found

    def add(self, call: ToolCall, timing: Timing, alike: Similarity, *, scored: bool, helped: bool) -> CallFeatures:
        """`scored` says that evaluations follow this agent, and `helped` that sub-agents did new work for this call."""
        reply = kind_of(call.result or "", failed=call.failed)
        failed = call.failed or (reply.failure and not reply.receipt)
        text = unescaped(call.result or "").strip()
        arguments = plain_call(call.arguments or "")
        found = CallFeatures(tool=call.name, timing=timing, failed=failed, reply=reply, size=len(text))
        tool = self._tools.get(call.name)
        if tool is None:
            self._tools.put(call.name, tool := _Tool())
        short = arguments if len(arguments) <= _SHORT_CALL_CHARS else ""
        found.variation = variation.in_numbers(tool.arguments, short, tool.calls)
        text = (failed and final_error(text)) or text
        # A screen is compared by its lines alone, which spares the slowest work for the longest results.
        found.screen = self._latest.screen and found.size >= _SCREEN_CHARS
        masked = text if found.screen else mask_ends(text)
        self._identify(found, call, arguments, text, masked, helped=helped)
        self.arguments.add(arguments)
        if not helped:
            self._compare(found, tool, masked, arguments)
        if found.result > _PLAINLY_NEW or found.same_wording or scored:
            found.arguments = 1.0 if found.calls > 1 else self.arguments.share_of_latest()
            if found.variation is Variation.OTHER and not found.screen:
                was_given = partial(self._was_given, tool)
                may_guess = reply.nothing or not reply.none_of
                found.variation = variation.in_words(tool.arguments, short, was_given, alike, may_guess=may_guess)
                tool.items = tool.items + 1 if found.variation is Variation.NEXT_ITEM else 0
        self._note(found, text, masked, arguments)
        tool.calls += 1
        tool.arguments = short
        self._latest = found
        return found

    def _identify(
        self, found: CallFeatures, call: ToolCall, arguments: str, text: str, masked: str, *, helped: bool
    ) -> None:
        """Give the call and its outcome digests, which are equal for those that say the same, and count them."""
        found.call = same_call = call_digest(call.name, arguments)
        if call.arguments is None:
            same_call += self._new_calls  # unknown, so like no other
        elif found.variation in (Variation.NUDGED, Variation.COUNTED):
            same_call = outline(call.name + arguments)
        found.calls, new_call_since = self._tally.add(same_call, self._new_calls, self._new_calls + 1)
        self._new_calls += found.calls == 1
        if call.state is not None:
            found.by_state = True
            outcome = digest(call.state)
        elif helped:
            outcome = self._news
        elif found.variation is Variation.NUDGED and variation.is_picture(text):
            outcome = 0  # the pointer alone makes the picture differ
        else:
            is_a_log = found.failed and len(text) > _SHORT_RESULT_CHARS
            outcome = outline(masked) ^ digest(masked[-_RECEIPT_CHARS:]) if is_a_log else digest(masked)
            if not found.screen:
                outcome = self._fields.outcome(found, same_call, arguments, text, outcome, idle=not new_call_since)
        found.outcome = outcome = outcome ^ digest(call.name)
        if not (found.failed or found.reply.nothing):
            outcome += self._request
        found.times, _ = self._tally.add(outcome)
        found.repeats, found.news_since = self._tally.add(outcome + same_call, self._news)

    def _compare(self, found: CallFeatures, tool: _Tool, text: str, arguments: str) -> None:
        """Compare a result with the earlier ones, and with what the agent wrote."""
        before = self._latest
        found.after_news = before.times == 1
        found.after_failure = before.failed or before.reply.nothing
        if found.failed and not found.screen:
            text = ends(text, _FAILURE_CHARS)
        found.result = 1.0 if found.times > 1 else self._pieces.add(text, roughly=found.screen)
        if len(text) <= _SHORT_RESULT_CHARS:
            words = set(tokens(text))
            own = words.difference(tokens(ends(arguments, _SHORT_CALL_CHARS)))
            found.echo = 2 * len(own) <= len(words)
            unheard = own.difference(" ".join(tool.answers).split())
            found.same_wording = tool.calls > 0 and not any(map(str.isalpha, unheard))
            found.stock = found.same_wording and (found.failed or found.reply.nothing or not unheard)
            if unheard:
                tool.answers = " ".join(words), *tool.answers[:2]
        elif found.times == 1 and len(text) < 3 * len(arguments):
            found.echo = self.arguments.share(text) >= 0.5
        if found.size >= _SCREEN_CHARS and found.result >= _SCREEN_SHARE and found.tool != before.tool:
            found.screen = found.screen or abs(found.size - before.size) < found.size / 10
        is_receipt = found.reply.receipt or found.echo
        found.substantial = found.size >= max(_RECEIPT_CHARS, len(arguments)) and not is_receipt

    def _note(self, found: CallFeatures, text: str, masked: str, arguments: str) -> None:
        """Note what the call has told the agent or changed."""
        self._since_edit += 1
        if found.calls == 1 and len(arguments) > _RECEIPT_CHARS and not (found.failed or found.substantial):
            self._since_edit = 0
        found.after_edit = self._since_edit < _AFTER_AN_EDIT
        if found.repeats > 1:
            found.counted = found.variation is Variation.NONE and self._is_counted(found, masked, arguments)
            return
        if found.times == 1 and not (found.failed or found.echo or found.stock):
            self._listings.add(text)  # with its ids, which may be the items
            if found.size <= _RECEIPT_CHARS:
                self._short_results = (found.call, masked), *self._short_results[:1]
        only_a_remark = (found.echo or found.stock) and variation.is_remark(arguments, alone=not found.echo)
        asked_in_vain = found.times > 1 and (found.reply.nothing or found.variation is Variation.REWORDED)
        if not (only_a_remark or asked_in_vain):
            self._news += 1
            self._tally.mark_latest(self._news)

    def _was_given(self, tool: _Tool, item: str) -> bool | None:
        """Whether the user or a result named an item. None if the request, or the rest of a list, is unknown."""
        if item in self._listings or item in self._requests:
            return True
        if tool.items >= _A_LIST and (self._listings.is_full or self._requests.is_full):
            return None
        return False if self._requests.latest else None

    def _is_counted(self, found: CallFeatures, text: str, arguments: str) -> bool:
        """Whether a receipt confirms a batch of the size that was asked for, within a total that was stated."""
        if found.failed or found.size > _RECEIPT_CHARS:
            return False
        size = max((each for each in _numbers(text) if each > 1 and str(each) in arguments), default=0)
        stated = _numbers(" ".join(text for call, text in self._short_results if call != found.call))
        return 0 < found.repeats * size <= max(stated, default=0)


def _numbers(text: str) -> list[int]:
    return [int(number.replace(",", "")) for number in _WHOLE_NUMBER.findall(text)]
