"""Values that follow a label such as `password`, in data, code, command lines or prose."""

from __future__ import annotations

import re
from collections.abc import Iterator

from spinwatch.text.sensitive import Place
from spinwatch.text.sensitive.labels import LABEL, Hint, hint_of
from spinwatch.text.sensitive.randomness import is_generated

# A PIN has four digits, and a count mostly fewer.
_MIN_PIN_CHARS = 4
_MIN_ODD_WORD_CHARS = 6
_MIN_TOKEN_CHARS = 8
_MIN_WEAKLY_LABELLED_CHARS = 16

_QUOTE = r"""(?:\\{0,15}+["'`])"""
_LABEL_END = rf"{_QUOTE}?+[\]*]{{0,2}}+"
_GAP = r"[ \t]{0,80}+"
# What stands between a label and its value. After these, the value is plainly the label's.
_BINDING = re.compile(
    rf"""{_LABEL_END}(?:
        (?=[\s\S]{{0,160}}alue)  # a pair of a name and a value
            (?:(?![ \t]{{0,80}}+[:=])[^\n{{}}]{{0,60}}?|:\ ?\{{\ ?)(?:\r?\n[ \t]{{0,80}}+)?
            {_QUOTE}?\b(?:Parameter)?[Vv]alue{_QUOTE}?\ ?[:=]\ ?
        | ,\s{{0,80}}+{_QUOTE}text{_QUOTE}:\ ?  # typed into a field
        | </(?:key|name)>\s{{0,80}}+<(?:string|value)>
        | (?:\ [\w:]{{1,30}}="[^"\n]{{0,100}}"){{0,5}}>(?:<!\[CDATA\[)?(?=[^<\n]{{1,500}}+(?:</|$))  # XML
        | :\ ?[\w&\[\]|]{{1,30}}+\ =\ (?={_QUOTE})  # with a type
        | :\ [|>][-+]?\r?\n{_GAP}  # a YAML block
        | {_GAP}(?:=>|:=|\?=|<-|->|={{1,3}}|:(?!:)|：)(?:\*\*)?(?:\s{{0,80}}+(?={_QUOTE})|{_GAP})
    )""",
    re.X,
)
# After these, it may as well be the next word of a sentence or the next item of a list.
_LOOSE = re.compile(
    rf"""{_LABEL_END}(?:
        (?P<verb>(?:\ for\ \S{{1,40}}+)?\ (?:is|was)(?:\ now)?(?:\ set\ to)?:?\ |\ (?:set\ )?to:?\ |\ ?[是为は]\ ?)
        | (?P<list>,\ ?(?={_QUOTE})|{_GAP}\|{_GAP}|:?{_GAP}\r?\n{_GAP}|\((?={_QUOTE})
            | (?:\ [^\s:=]{{1,40}}+){{1,3}}+\ ?[:=]\ )  # as in "password for ann: …"
        | [ \t]{{1,80}}+
    )""",
    re.X,
)
# It may be wrapped, as in ["…"], b"…" or SecretStr("…"). It ends at a quote that is escaped as often as the first.
_QUOTED = re.compile(
    r"""(?:\[\s{0,40}|[bruNE@]|Secret\w{0,9}\()?(?P<quote>\\{0,15}+(?:"{3}|'{3}|["'`]))
        (?P<value>(?:(?!(?<!\\)(?P=quote)(?!(?P=quote)\w))(?:(?P=quote){2}|[\s\S])){0,4000}+)""",
    re.X,
)
_VALUE_BEFORE_NAME = re.compile(
    r"""alue["']?[:=] ?["'](?P<value>[^"'\n]{1,500}+)["'],?\s{0,80}+["']?(?i:name|key)["']?[:=] ?["']"""
    r"""(?P<name>[\w./-]{1,100})"""
)
_IN_CURLY_QUOTES = re.compile(r"[“‘„«「](?P<value>[^”’“»」\n]{1,500})")
# A comma, a semicolon or an ampersand belongs to it, unless a space or the next field follows.
_BARE = re.compile(
    r"""(?P<value>(?:[^\s"'`,;&<\\，。]|[,;&](?![\s"'\\]|$|[\w .-]{1,30}[=:])
      | <(?!/) | \\(?![\\nrt"']) | ['"](?=\w)){1,1000}+)""",
    re.X,
)
_REST_OF_ELEMENT = re.compile(r"(?P<value>(?:(?!\]\]>)[^<\n]){1,500})")
# As in a YAML or INI file, where a passphrase needs no quotes.
_REST_OF_LINE = re.compile(r"(?: [^\s#=:,;()|&\\\"'-][^\s=:,;()\\\"']{0,40}+){1,24}+(?=\r?\n|$)")
_STARTS_LINE = re.compile(r"(?:^|\n)[ \t]{0,40}$")
_STANDS_FOR_ONE = re.compile(
    r"""\$\{.{0,100} | \$\(.{0,100} | \$[A-Z_]{1,60} | \$[a-z_]{1,60} | \{\{.{0,100} | \{(?:[A-Za-z_]{0,60}|\d)\}?
      | <[\w -]{1,60}>? | %\w{1,60}% | %s | \W{1,60} | \[redacted\]? | (?i:true|false|null|none|nil|undefined)
      | (?:~|/(?:home|root|Users|tmp|var|etc|opt|usr|run|app|workspace|mnt))(?:/[\w./-]{0,200})?""",
    re.X,
)
_CODE = re.compile(r"[A-Za-z_.]{1,100}(?:\(|\[(?:[\W\d_a-z]|$))|[a-z_]{1,40}(?:\.[A-Za-z_]{2,40}){1,9}$|[\[{(](?:\W|$)")
_KEYWORD = re.compile(r"str|string|bytes|int|bool|boolean|any|optional|text|await|new|lambda|function", re.I)
_NAME_IN_CODE = re.compile(r"[a-z_]{1,60}|\w{1,40}\.[A-Za-z_.]{2,60}")
_ORDINARY_WORD = re.compile(
    r"""(?:yes|no|ok|not|the|a|an|this|that|your|my|it|in|on|of|for|to|too|and|or|if|please|must|should|cannot
      | at|also|still|only|now|being|mandatory|necessary|(?:in)?secure|same|different|error|[a-z]{3,20}ed
      | (?:in)?(?:valid|correct)|wrong|empty|blank|missing|unknown|weak|strong|short|long|(?:un|re)?set|sent)[.!?:]?""",
    re.X | re.I,
)
_DIGIT_OR_SIGN = re.compile(r"[\d@#$%^&]|[!*]\w")
_SEVERAL_THINGS = re.compile(r"\s|=[^=]|://")


def find(text: str) -> Iterator[Place]:
    for pair in _VALUE_BEFORE_NAME.finditer(text):
        hint = hint_of(pair["name"])
        if hint is not Hint.NONE and _may_be_secret(pair["value"], hint):
            yield pair.span("value")
    covered = 0
    for label in LABEL.finditer(text):
        hint = hint_of(label[0])
        if hint is Hint.NONE or label.start() < covered:
            continue
        place = _bound_value(label, hint) or _loose_value(label, hint)
        if place is not None:
            covered = place[1]
            yield place


def _bound_value(label: re.Match[str], hint: Hint) -> Place | None:
    text = label.string
    between = _BINDING.match(text, label.end())
    if between is None:
        return None
    if quoted := _quoted(text, between.end()):
        return quoted.span("value") if _may_be_secret(quoted["value"], hint) else None
    is_element = between[0].endswith((">", "CDATA[")) and not between[0].endswith(("=>", "->"))
    value = (_REST_OF_ELEMENT if is_element else _BARE).match(text, between.end())
    if value is None:
        return None
    word = _without_closing_brackets(value[0])
    may_be_prose = "=" not in between[0] and not is_element and "phrase" not in label[0].lower()
    if not _may_be_secret(word, hint) or _is_code(word) or (may_be_prose and _ORDINARY_WORD.fullmatch(word)):
        return None
    end = value.start() + len(word)
    starts_line = _STARTS_LINE.search(text, max(label.start() - 40, 0), label.start())
    if hint is Hint.PASSWORD and starts_line and (rest := _REST_OF_LINE.match(text, end)):
        end = rest.end()
    return value.start(), end


def _loose_value(label: re.Match[str], hint: Hint) -> Place | None:
    between = _LOOSE.match(label.string, label.end())
    if between is None:
        return None
    quoted = _quoted(label.string, between.end())
    value = quoted or _BARE.match(label.string, between.end())
    if value is None:
        return None
    word = value["value"] if quoted else _without_closing_brackets(value["value"])
    if not _may_be_secret(word, hint) or _is_code(word) or word.startswith("-"):
        return None
    is_announced = label[0].startswith("-") or between["verb"] or (quoted and not between["list"])
    if hint is Hint.PASSWORD and is_announced:
        is_secret = _ORDINARY_WORD.fullmatch(word) is None
    elif hint is Hint.PASSWORD:
        is_secret = _is_odd_word(word)
    else:
        is_secret = is_generated(word) or (bool(is_announced) and _is_odd_word(word))
    start = value.start("value")
    return (start, start + len(word)) if is_secret else None


def _quoted(text: str, start: int) -> re.Match[str] | None:
    return _QUOTED.match(text, start) or _IN_CURLY_QUOTES.match(text, start)


def _may_be_secret(value: str, hint: Hint) -> bool:
    if not value or _STANDS_FOR_ONE.fullmatch(value):
        return False
    if hint is Hint.WEAK:
        return len(value) >= _MIN_WEAKLY_LABELLED_CHARS and " " not in value and is_generated(value)
    if hint is Hint.TOKEN:
        is_short_word = len(value) < _MIN_TOKEN_CHARS and value.isalpha()
        return len(value) >= _MIN_PIN_CHARS and not is_short_word
    return True


def _is_code(word: str) -> bool:
    """An expression that gives the secret, or a variable that is named after it."""
    if is_generated(word) and "(" not in word:
        return False
    if _CODE.match(word) or _KEYWORD.fullmatch(word):
        return True
    return bool(_NAME_IN_CODE.fullmatch(word) and hint_of(word))


def _is_odd_word(word: str) -> bool:
    """Whether it mixes letters with digits or signs, as no word of a sentence does."""
    if len(word) < _MIN_ODD_WORD_CHARS or _SEVERAL_THINGS.search(word):
        return False
    is_mixed = any(map(str.isalpha, word)) and _DIGIT_OR_SIGN.search(word) is not None
    return is_mixed or is_generated(word)


def _without_closing_brackets(word: str) -> str:
    return word.rstrip(")]}")
