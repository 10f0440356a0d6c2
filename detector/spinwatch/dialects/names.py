"""Cut a span's name down to the part that is the same in every run.

Names become task types, and those become metric labels. A name that holds a task's text would publish it, and one
that holds an id would give every run a label and a median of its own.
"""

from __future__ import annotations

import re

_MAX_CHARS = 300
_MAX_WORDS = 5
# Where text that was pasted into a name begins.
_PASTED = re.compile(
    r"""[\n\r]
    | (?<!\w)["'“‘«「]         # a quotation
    | [:：|]\s{0,3}(?=\S{1,40}\s\S|[^\x00-\x7f])  # several words after a colon, or a script without spaces
    | \s[-–—]\s(?=\S{1,40}\s\S)    # the same after a dash
    | \((?=[^)]{0,40}[\s="'])       # a call's arguments
    | \?(?=\w{1,40}=)               # a query string
    | (?<![\w.+-])[\w.+-]+@\w  # an email address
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


def without_prose(name: str) -> str:
    """`name` up to where a quotation or a sentence begins."""
    name = name[:_MAX_CHARS]
    if " " not in name and name.isidentifier():
        return name
    if pasted := _PASTED.search(name):
        name = name[: pasted.start()].rstrip(" :=-")
    if not _is_prose(name):
        return name
    head, dot, rest = name.partition(".")
    if dot and rest[:1].strip() and not _is_prose(head):
        return head
    first_word, space, _ = name.partition(" ")
    return first_word if space and not _is_prose(first_word) else ""


def stable_name(name: str) -> str:
    """`name` without prose, and with `{id}` for each id."""
    return _ID.sub("{id}", without_prose(name))


def _is_prose(text: str) -> bool:
    return len(text.split()) > _MAX_WORDS or _SENTENCE_MARKS.search(text) is not None
