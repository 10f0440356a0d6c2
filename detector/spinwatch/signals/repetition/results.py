"""What an agent's tools were asked, and what they answered."""

from __future__ import annotations

import re

from spinwatch.bounded import BoundedDict
from spinwatch.model.steps import ToolCall
from spinwatch.signals.repetition.arguments import SeenArguments
from spinwatch.signals.repetition.features import CallFeatures, Timing, Variation
from spinwatch.signals.repetition.tally import Tally
from spinwatch.signals.repetition.variation import is_remark, variation_in_numbers, variation_in_words
from spinwatch.text.basics import digest, ends
from spinwatch.text.masking import SHORT_CALL_CHARS, SHORT_RESULT_CHARS, mask_short, outline, plain_call, result_digest
from spinwatch.text.replies import PLAIN_REPLY, final_error, kind_of
from spinwatch.text.shingles import MAX_CHARS, SeenShingles, Shingles, shingles
from spinwatch.text.similarity import Similarity

_RESULT_SKETCH_BYTES = 8_192
_TOOLS = 6
_RECEIPT_CHARS = 100
# Up to this seen share of a result, no term looks at the arguments.
_PLAINLY_NEW = 0.4
_SCREEN_CHARS = 1_000
_SCREEN_SHARE = 0.8
_PICTURE = re.compile(r"[A-Za-z0-9+/]{200}")
_DIGITS = re.compile(r"\d+")
_WHOLE_NUMBER = re.compile(r"(?<![\d.])(?:\d{1,3}(?:,\d{3}){1,3}|\d{1,9})")


class Results:
    """One agent's memory of calls and their outcomes, as digests and sketches."""

    __slots__ = (
        "_arguments",
        "_last_failed",
        "_last_result",
        "_last_was_new",
        "_latest",
        "_news",
        "_outcomes",
        "_request",
        "_results",
        "_screens",
        "_stated_count",
        "last_call",
        "last_outcome",
    )

    def __init__(self) -> None:
        # Digests of the latest call and of its outcome.
        self.last_call = 0
        self.last_outcome = 0
        self._results = SeenShingles(_RESULT_SKETCH_BYTES)
        self._arguments = SeenArguments()
        self._outcomes = Tally()
        # By tool: its latest arguments if they were short, and how often it was called.
        self._latest: BoundedDict[str, tuple[str, int]] = BoundedDict(_TOOLS)
        # The tool and the size of the latest result.
        self._last_result = "", 0
        self._screens = False
        self._last_failed = False
        self._last_was_new = False
        # How often the agent has learned or changed something, and that count at the latest request.
        self._news = 0
        self._request = 0
        self._stated_count = 0

    @property
    def latest_arguments(self) -> str:
        return " ".join(arguments for arguments, _ in self._latest.values())

    def new_request(self) -> None:
        """What went well for one request may rightly be done again for the next. Failures are remembered."""
        self._news += 1
        self._request = self._news
        if not self._last_failed:
            self._results = SeenShingles(_RESULT_SKETCH_BYTES)

    def add_failed_model_call(self, why: str, error: str | None, timing: Timing) -> CallFeatures:
        # No number in a provider's refusal shows progress.
        self.last_outcome = hash((self._request, why, outline(mask_short(ends(error or "", SHORT_RESULT_CHARS)))))
        times, news_since = self._outcomes.add(self.last_outcome, self._news)
        return CallFeatures(
            tool=None,
            timing=timing,
            failed=True,
            reply=PLAIN_REPLY,
            why=why,
            times=times,
            repeats=times,
            news_since=news_since,
            result=float(times > 1),
            arguments=0.0,
        )

    def add(self, call: ToolCall, timing: Timing, similarity: Similarity, *, scored: bool) -> CallFeatures:
        """`scored` says that evaluations follow this agent, which must know when it turns to another item."""
        text = call.result or ""
        arguments = call.arguments or ""
        plain = plain_call(arguments)
        reply = kind_of(text)
        failed = call.failed or (reply.failure and not reply.receipt)
        before, calls = self._swap_latest(call.name, plain)
        varied = variation_in_numbers(before, plain, text[:SHORT_RESULT_CHARS], calls)
        call_before = self.last_call
        self.last_call = self._identify_call(call, plain, varied)
        self.last_outcome = hash((call.name, self._identify_outcome(call, varied, failed=failed)))
        outcome = 0 if failed else self._request, self.last_outcome
        times, _ = self._outcomes.add(outcome)
        repeats, news_since = self._outcomes.add((outcome, self.last_call), self._news)
        if repeats == 1:
            news_since = call_before != self.last_call
        only_retried = failed and call_before == self.last_call
        hashes = shingles(_to_measure(text, only_retried=only_retried)) if times == 1 else None
        result_share = 1.0 if hashes is None else self._share(hashes, len(text))
        # Most results are plainly new, and then it does not matter how they were asked for.
        in_doubt = result_share > _PLAINLY_NEW
        if varied is None:
            varied = variation_in_words(before, plain, similarity) if in_doubt or scored else Variation.OTHER
        argument_share = self._argument_share(arguments, in_doubt=in_doubt) if repeats == 1 else 1.0
        echo = hashes is not None and self._arguments.are_echoed(hashes, len(text))
        only_a_remark = (echo or text.isspace() or not text) and is_remark(arguments[:SHORT_CALL_CHARS])
        tried_again = times > 1 and (failed or varied is Variation.REWORDED)
        if repeats == 1 and not (only_a_remark or tried_again):
            self._news += 1
            self._outcomes.mark_latest(self._news)
        after_news = self._last_was_new
        self._last_was_new = times == 1
        self._last_failed = failed
        return CallFeatures(
            tool=call.name,
            timing=timing,
            failed=failed,
            reply=reply,
            times=times,
            repeats=repeats,
            news_since=news_since,
            after_news=after_news,
            variation=varied,
            result=result_share,
            arguments=argument_share,
            echo=echo,
            substantial=len(text) >= max(_RECEIPT_CHARS, len(arguments)) and not reply.receipt,
            screen=self._is_screen(call.name, len(text), result_share),
            by_state=call.state is not None,
            counted=not failed and self._is_counted(text, arguments, times),
        )

    def _swap_latest(self, tool: str, plain: str) -> tuple[str, int]:
        """The tool's arguments before these if they were short, and how often it was called."""
        before, calls = self._latest.get(tool, ("", 0))
        self._latest.put(tool, (plain if len(plain) <= SHORT_CALL_CHARS else "", calls + 1))
        return before, calls

    def _identify_call(self, call: ToolCall, plain: str, varied: Variation | None) -> int:
        if call.arguments is None:
            return hash((self.last_call, None))  # unknown, so like no other
        return hash((call.name, "nearby" if varied is Variation.NUDGED else digest(plain)))

    def _identify_outcome(self, call: ToolCall, varied: Variation | None, *, failed: bool) -> object:
        """Equal for the results that say the same."""
        if call.state is not None:
            return call.state
        text = (call.result or "").strip()
        text = (failed and final_error(text)) or text
        if len(text) <= SHORT_RESULT_CHARS:
            is_echo = not text.isdecimal() and text in (call.arguments or "")
            return 0 if is_echo else result_digest(text, call.arguments)
        if varied is Variation.NUDGED and _PICTURE.search(text, 0, SHORT_RESULT_CHARS):
            return "a picture"  # the pointer alone makes it differ
        exact = digest(text)
        if self._outcomes.add(outline(text))[0] == 1 or exact in self._outcomes:
            self._outcomes.add(exact)
            return exact
        return result_digest(text, call.arguments)

    def _share(self, hashes: Shingles, size: int) -> float:
        """The seen share of a result. What was not read counts as new."""
        share = self._results.share(hashes)
        return share if size <= MAX_CHARS else share * MAX_CHARS / size

    def _argument_share(self, arguments: str, *, in_doubt: bool) -> float:
        if in_doubt:
            return self._arguments.share(arguments)
        self._arguments.add(arguments)
        return 0.0

    def _is_screen(self, tool: str, size: int, share: float) -> bool:
        """An agent works on a screen once two tools in a row have returned nearly the same long text."""
        tool_before, size_before = self._last_result
        self._last_result = tool, size
        if size < _SCREEN_CHARS:
            return False
        if tool != tool_before and share >= _SCREEN_SHARE and abs(size - size_before) < size / 10:
            self._screens = True
        return self._screens

    def _is_counted(self, text: str, arguments: str, times: int) -> bool:
        """Whether a receipt confirms a batch of the size that was asked for, within a total that was stated."""
        if len(text) > _RECEIPT_CHARS:
            return False
        if times > 1 and not self._stated_count:
            return False
        stated = {int(number.replace(",", "")) for number in _WHOLE_NUMBER.findall(text)}
        size = max((each for each in stated if each > 1 and str(each) in arguments), default=0)
        if stated and not size and times == 1:
            self._stated_count = max(stated)
        return 0 < times * size <= self._stated_count


def _to_measure(result: str, *, only_retried: bool) -> str:
    """One changed word is much of a short result. If a call was only sent again and fails again, no number is news."""
    if len(result) > SHORT_RESULT_CHARS:
        return result
    masked = mask_short(result)
    return _DIGITS.sub("0", masked) if only_retried else masked
