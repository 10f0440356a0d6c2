"""Clean the names that telemetry gives, which appear in metrics, logs, events, pages and stored state with no opt-in.

A name may hold a password, an e-mail address or a user's sentence. What is taken out of it is replaced by a digest,
so that different tools, agents and conversations stay different.
"""

from __future__ import annotations

import re
from functools import lru_cache

from msgspec.structs import replace

from spinwatch.model.steps import Evaluation
from spinwatch.settings import Settings
from spinwatch.text.basics import digest, label
from spinwatch.text.redaction import Redactor

_MAX_CHARS = 300
# More words than this make a sentence.
_MAX_WORDS = 5
# A span's name is not declared to be a name at all, and applications put the request there. This fits `POST /chat`.
_MAX_SPAN_WORDS = 2
_CACHED_NAMES = 2_048
# Where text that was pasted into a name begins.
_PASTED = re.compile(
    r"""[\n\r]
    | (?<!\w)["'“‘«「]         # a quotation
    | [:：|]\s{0,3}(?=\S{1,40}\s\S|[^\x00-\x7f])  # several words after a colon, or a script without spaces
    | \s[-–—]\s(?=\S{1,40}\s\S)    # the same after a dash
    | \((?=[^)]{0,40}[\s="'])       # a call's arguments
    | <(?=\w{0,20}(?:arg|param))   # the same in markup
    | \?(?=\w{1,40}=)               # a query string
    | (?<![\w.+-])[\w.+-]+@[^\W\d]  # an email address
    | \bhttps?://""",
    re.X,
)
_ID = re.compile(
    r"""(?<![a-z0-9])(?:
        [0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}  # a UUID
        | \d{4}-\d\d-\d\d(?:[T\ ][\d:.]+Z?)?               # a date
        | (?=[a-f]*\d)[0-9a-f]{8,}                         # a digest
        | (?=(?:[a-z]*\d){3})[a-z0-9]{16,}                 # a random token
        | \d{4,} | (?<=[/\#])\d+                           # a number that is no version
    )(?![a-z0-9])""",
    re.I | re.X,
)
_SENTENCE_MARKS = re.compile("[?？。，]")
# Thai, Japanese and Chinese have no spaces, and about two characters to a word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,2}|[^\s\u0e00-\u0e7f\u3040-\u9fff]+")
_DIGEST = re.compile(r" ?#[0-9a-f]{12}$")


class NameCleaner:
    """Makes names fit to publish. A name that the settings list is the user's own, and stays as it is.

    Nearly every span repeats the names of earlier ones, so each method remembers its answers.
    """

    def __init__(self, settings: Settings) -> None:
        self._redactor = Redactor(settings.content)
        tables = (settings.tasks, settings.tools, settings.evaluators, settings.prices)
        self._listed = frozenset(name for table in tables for name in table)
        self.name = lru_cache(_CACHED_NAMES)(self._name)
        self.callee = lru_cache(_CACHED_NAMES)(self._callee)
        self.span_name = lru_cache(_CACHED_NAMES)(self._span_name)

    def attribute(self, value: object) -> str | None:
        """The clean name in an attribute's value, which may be of any type. None if it holds no name."""
        name = None if value is None else label(value)
        return name and self.name(name)

    def evaluation(self, evaluation: Evaluation) -> Evaluation:
        """The evaluation with clean names. The evaluator's id is left to the gate, which must compare it first."""
        return replace(
            evaluation,
            name=self.name(evaluation.name),
            label=self.attribute(evaluation.label),
            evaluator_type=self.attribute(evaluation.evaluator_type),
            evaluator_model=self.attribute(evaluation.evaluator_model),
            conversation=self.attribute(evaluation.conversation),
        )

    def _name(self, name: str) -> str:
        """A name from an attribute, without secrets and sentences. Cleaning it again changes nothing."""
        bare = _DIGEST.sub("", name)
        if name in self._listed or self._publishable_part(bare) == bare:
            return name
        return _with_digest(self._publishable_part(name), name)

    def _callee(self, name: str) -> str:
        """A tool's or an agent's name. A model may write it, and may put the whole call there."""
        start = _before_pasted_text(name)
        if start == name or name in self._listed:
            return self.name(name)
        return _with_digest(self._publishable_part(start), name)

    def _span_name(self, name: str) -> str | None:
        """The part of a span's name that is the same in every run, so that its runs share a label and a median."""
        if name in self._listed:
            return label(name)
        # Secrets go before ids do, since a key with `{id}` in it would not be recognised.
        stable = _ID.sub("{id}", self._redactor.blanked(without_prose(name)))
        if stable in self._listed or not _is_prose(stable, _MAX_SPAN_WORDS):
            return label(stable)
        return label(_with_digest(_start_of(stable, _MAX_SPAN_WORDS), stable))

    def _publishable_part(self, name: str) -> str:
        return _start_of(self._redactor.blanked(name), _MAX_WORDS)


def without_prose(name: str) -> str:
    """`name` up to where a quotation or a sentence begins."""
    name = name[:_MAX_CHARS]
    if name.isascii() and name.isidentifier():
        return name
    return _start_of(_before_pasted_text(name), _MAX_WORDS)


def _before_pasted_text(name: str) -> str:
    if pasted := _PASTED.search(name):
        return name[: pasted.start()].rstrip(" :=-{[")
    return name


def _start_of(name: str, max_words: int) -> str:
    """A name whole. A sentence is cut at a dot, as in `writer.Write to Jane`, or else after its first word."""
    if not _is_prose(name, max_words):
        return name
    head, dot, rest = name.partition(".")
    if dot and rest[:1].strip() and not _is_prose(head, 1):
        return head
    first_word = name.partition(" ")[0]
    return "" if _is_prose(first_word, 1) else first_word


def _is_prose(text: str, max_words: int) -> bool:
    return len(_WORD.findall(text)) > max_words or _SENTENCE_MARKS.search(text) is not None


def _with_digest(shown: str, name: str) -> str:
    return f"{shown} #{digest(name) >> 16:012x}".lstrip()
