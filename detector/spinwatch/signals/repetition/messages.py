"""What is said to an agent in the user's role, and what it says itself."""

from __future__ import annotations

import re
from enum import Enum

from msgspec import Struct

from spinwatch.model.steps import ModelCall
from spinwatch.signals.repetition.features import ReplyFeatures
from spinwatch.signals.repetition.tally import Tally
from spinwatch.text.basics import CHARS_PER_TOKEN, encode, ends
from spinwatch.text.masking import mask, without_digits
from spinwatch.text.seen import RecentText, SeenPieces
from spinwatch.text.similarity import Similarity, identifiers, numbers, words

_RECENT_CHARS = 3_000
_REASONING_TABLE_BYTES = 1_024
_KEPT_CHARS = 400
_KEPT_REPLIES = 3
_EQUAL_SAMPLES = 5
# Shorter replies ("yes", a label) and shorter reasoning repeat in healthy work.
_MIN_REPLY_CHARS = 20
_MIN_REASONING_BYTES = 300
_COUNT = re.compile(r"(\d{1,6}) ?(?:of|/|out of) ?(\d{1,6})\b")
# A reply has degenerated when this much of its end is one phrase, at least ten times over.
_DEGENERATE_CHARS = 2_000
_MOSTLY = 0.6


class MessageKind(Enum):
    """What an incoming message is to the agent."""

    NONE = "none"
    NEW = "new"
    # An earlier one again.
    REPEATED = "repeated"
    # The one before with other numbers, such as a count of rounds.
    RENUMBERED = "renumbered"
    # Nothing but the agent's own words and those of the message before.
    ECHO = "echo"
    # The latest reply of one of the run's agents, whole.
    HANDED_ON = "handed on"


class _Team(Struct):
    """What all the agents of a run have in common."""

    last_reply: str = ""


class Messages:
    """One agent's memory of messages and of its own words. The public fields describe the latest model call."""

    def __init__(self) -> None:
        self.kind = MessageKind.NONE
        self.message_share = 0.0
        self.reasoning_share = 0.0
        # Whether the call begins a history of its own, and whether it may be one of several samples of a prompt.
        self.afresh = False
        self.is_sample = False
        self.requests = Tally()
        self.team = _Team()
        self._seen = RecentText(_RECENT_CHARS)
        self._reasoning = SeenPieces(_REASONING_TABLE_BYTES)
        self._has_words = False
        self._last_message = ""
        # The latest replies that called no tool, the newest first.
        self._replies: tuple[str, ...] = ("",)
        self._input = 0
        # How many calls in a row gave the very same reply to a request that was made before.
        self._same_replies = 0

    def add(self, call: ModelCall, own_arguments: RecentText) -> None:
        """Take in a call's input and reply. `own_arguments` are what the agent last gave its tools."""
        prompt = call.prompt
        tokens = call.usage.input if call.usage else prompt.characters // CHARS_PER_TOKEN
        # Some senders record only the new messages. A history that goes on has grown by the last reply.
        least_growth = 0 if prompt.turn is None else 1 + len(self._replies[0]) // (2 * CHARS_PER_TOKEN)
        self.afresh = self.is_sample = not prompt.has_history and tokens - self._input < least_growth
        self._input = tokens
        self.kind = MessageKind.NONE
        self.message_share = self.reasoning_share = 0.0
        if prompt.turn is not None:
            self._hear(prompt.user_text or "", prompt.turn, own_arguments, has_media=prompt.attachments is not None)
        if call.reasoning and len(encode(call.reasoning)) >= _MIN_REASONING_BYTES:
            self.reasoning_share = self._reasoning.add(call.reasoning)
        self._has_words = bool(call.text)
        if call.text:
            self._seen.add(call.text)
        if call.text and not call.requests_tools:
            text = self.team.last_reply = ends(call.text, _KEPT_CHARS)
            is_same = self.kind is MessageKind.REPEATED and text == self._replies[0]
            self._same_replies = self._same_replies + 1 if is_same else 0
            self.is_sample = self.is_sample and self._same_replies < _EQUAL_SAMPLES
            self._replies = (text, *self._replies[:_KEPT_REPLIES])

    def words_share(self) -> float:
        return self._seen.share_of_latest() if self._has_words else 0.0

    def counts_off(self) -> bool:
        """Whether the words count off one more of a stated number."""
        now = _COUNT.search(self._seen.latest[:_KEPT_CHARS]) if self._has_words else None
        return now is not None and (str(int(now[1]) - 1), now[2]) in _COUNT.findall(self._seen.earlier[-_KEPT_CHARS:])

    def names_news(self) -> bool:
        """However alike two replies read, one with another number, path or id is about something else."""
        text, *earlier = self._replies
        has_a_new_name = any(name not in self._seen.earlier for name in identifiers(text))
        return has_a_new_name or not numbers(text) <= numbers(" ".join(earlier))

    def compare_reply(self, size: int, alike: Similarity, threshold: float) -> ReplyFeatures:
        """The features of the latest reply, of `size` bytes, where it is all that the agent did."""
        text, *earlier = self._replies
        share = self.words_share()
        if share < 1 and self.kind is not MessageKind.ECHO and self.names_news():
            return ReplyFeatures(new_bytes=size)
        if len(text) < _MIN_REPLY_CHARS:
            return ReplyFeatures(message=self.message_share)
        likeness = max(alike(text, each) for each in earlier)
        share = 1.0 if likeness >= threshold else share
        return ReplyFeatures(message=self.message_share, words=share, likeness=likeness, new_bytes=size * (1 - share))

    def _hear(self, text: str, turn: int, own_arguments: RecentText, *, has_media: bool) -> None:
        times, other_size = self.requests.add(turn, self._input)
        # Whatever the words beside a new picture are, they are about something else.
        self.kind = MessageKind.NEW if has_media else self._compare(text, own_arguments)
        self._last_message = text if len(text) <= _KEPT_CHARS else ""
        if times > 1 and self.kind not in (MessageKind.ECHO, MessageKind.HANDED_ON):
            self.kind = MessageKind.REPEATED
            self.is_sample = self.is_sample and not other_size  # samples of one prompt have one size
        if self.kind is not MessageKind.NEW:
            self.message_share = 1.0
        elif self._last_message and not has_media:
            self.message_share = self._seen.share(text)
            self._seen.add(text)

    def _compare(self, text: str, own_arguments: RecentText) -> MessageKind:
        before = self._last_message
        handed = self.team.last_reply
        if len(handed) > _MOSTLY * min(len(text), _KEPT_CHARS) and handed[-_KEPT_CHARS // 3 :] in text:
            return MessageKind.HANDED_ON
        if len(text) > _KEPT_CHARS or text == before:
            return MessageKind.NEW  # unless it is a repeated one, an equal text has other instructions
        if abs(len(text) - len(before)) < _MIN_REPLY_CHARS:
            masked = mask(text)
            masked_before = mask(before)
            if without_digits(masked) == without_digits(masked_before):
                return MessageKind.REPEATED if masked == masked_before else MessageKind.RENUMBERED
        unheard = {word for word in words(text) - words(before) if not word.isdecimal()}
        # If the message before is unknown, the agent may have taken its words from there.
        if not (unheard and before and self._replies[0]):
            return MessageKind.NEW
        is_echo = all(word in own_arguments for word in unheard - words(self._replies[0]))
        return MessageKind.ECHO if is_echo else MessageKind.NEW


def is_degenerate(text: str) -> bool:
    """Whether a text ends in one phrase over and over."""
    if len(text) < _DEGENERATE_CHARS:
        return False
    end = text[-_DEGENERATE_CHARS:]
    period = end.find(end[: _DEGENERATE_CHARS // 10], 1)
    return 0 < period <= _DEGENERATE_CHARS // 10 and end.startswith(end[period:])
