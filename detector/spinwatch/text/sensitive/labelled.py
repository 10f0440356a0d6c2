"""Values that follow a secret's label, such as `password`, in data, code, command lines or prose.

The label alone decides. A value that reads like prose, code or a placeholder is blanked too, since a password may.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from spinwatch.text.sensitive import Place
from spinwatch.text.sensitive.randomness import is_generated

# A label is a name that holds one of these words. Some must stand apart, as in DB_PASS or dbPass but not in compass.
_WORD_START = r"(?:(?<![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))"
_WORD_END = r"(?-i:(?![a-z])(?!(?<=[A-Z])[A-Z]))"
_SECRET_WORD = rf"""
    pass(?:word|wd|phrase|code) | pwd | (?:db|ssh|store|key)pass | mnemonic
    | secret(?!ar) | credential | authorization | cookie | token(?!s|iz)  # not secretary, max_tokens or tokenizer
    | {_WORD_START}(?:pass|pw|pin|otp|psk|cv[cv]|creds){_WORD_END}
    | (?:api|access|private|secret|licen[sc]e|account|encryption)\ ?key | (?<=[\w-]){_WORD_START}key{_WORD_END}
    | mot\ de\ passe | passwort | kennwort | wachtwoord | contraseña | senha
    | пароль | 密码 | 密碼 | パスワード | 비밀번호
"""
# These mostly name something else, so they count only before a value that a machine made up.
_VAGUE_WORD = rf"{_WORD_START}(?:keys?|tokens|auth|sig|signature|sess(?:ion)?(?:id)?|sid|salt|hmac|pat){_WORD_END}"
_SECRET_LABEL = re.compile(_SECRET_WORD, re.I | re.X)
_LABEL = re.compile(rf"(?:{_SECRET_WORD}|{_VAGUE_WORD})(?a:(?:-?\w){{0,60}}+)(?:\ key\b)?", re.I | re.X)

_QUOTE = r"""(?:\\{0,15}+["'`])"""
_GAP = r"[ \t]{0,80}+"
# What stands between a label and its value.
_BINDING = re.compile(
    rf"""{_QUOTE}?+[\]*]{{0,2}}+(?:
        (?=[\s\S]{{0,160}}alue)  # a pair of a name and a value
            (?![ \t]{{0,80}}+[:=])[^\n{{}}]{{0,60}}?(?:\r?\n{_GAP})?{_QUOTE}?\b(?:Parameter)?[Vv]alue{_QUOTE}?\ ?[:=]\ ?
        | ,\s{{0,80}}+{_QUOTE}text{_QUOTE}:\ ?  # typed into a field
        | (?P<element></(?:key|name)>\s{{0,80}}+<(?:string|value)>
            | (?:\ [\w:]{{1,30}}="[^"\n]{{0,100}}"){{0,5}}>(?:<!\[CDATA\[)?)  # XML
        | :\ ?[\w&\[\]|]{{1,30}}+\ =\ (?={_QUOTE})  # with a type
        | :\ [|>][-+]?\r?\n{_GAP}  # a YAML block
        | {_GAP}(?:=>|:=|\?=|<-|->|={{1,3}}|:(?!:)|：|\|)(?:\*\*)?\s{{0,80}}+
        | (?:\ [^\s:=]{{1,40}}+){{0,3}}?  # as in "password for ann is …"
            (?:\ ?[:=]\ |\ (?:is|was|to)(?:\ now)?(?:\ set\ to)?:?\ )
        | \ ?[是为は]\ ?
        | (?:,\ ?|\(|\ )(?={_QUOTE}(?![\w-]{{1,60}}+{_QUOTE}:))  # an argument, and not the next field
        | (?P<space>\s{{1,80}}+)
    )""",
    re.X,
)
# It ends at a quote that is escaped as often as the first.
_QUOTED = re.compile(
    r"""[bfruNE@]?(?P<quote>\\{0,15}+(?:"{3}|'{3}|["'`]))
        (?P<value>(?:(?!(?<!\\)(?P=quote)(?!(?P=quote)\w))(?:(?P=quote){2}|[\s\S])){0,4000}+)""",
    re.X,
)
# One piece of a value without quotes. A comma or an ampersand belongs to it, unless a space or the next field follows.
_PIECE = r"""
    [\[{(](?:"[^"\n]{0,500}+"|\{[^{}]{0,500}+\}|[^\]})]){0,4000}+[\]})]?  # a list, a table or a call's arguments
    | [^\s"'`,;&<\\，。\]})] | [\]})](?=[\w!@\#$%^*]) | [,;&](?![\s"'\\]|$|[\w .-]{1,30}[=:])
    | <(?!/) | \\(?![\\nrt"']) | ['"](?=\w)
"""
_WORD = re.compile(rf"(?P<value>(?:{_PIECE}){{1,1000}}+)", re.X)
# As in a YAML or INI file, where a passphrase needs no quotes.
_WORDS = re.compile(rf"(?P<value>(?:{_PIECE}|\ (?=[^\s|])){{1,1000}}+)", re.X)
_REST_OF_ELEMENT = re.compile(r"\s{0,80}+(?P<value>(?:(?!\]\]>)[^<\n]){1,500})")
_IN_CURLY_QUOTES = re.compile(r"[“‘„«「](?P<value>[^”’“»」\n]{1,500})")
_VALUE_BEFORE_NAME = re.compile(
    r"""alue["']?[:=] ?["'](?P<value>[^"'\n]{1,500}+)["'],?\s{0,80}+["']?(?i:name|key)["']?[:=] ?["']"""
    r"""(?P<name>[\w./-]{1,100})"""
)
_OPTION = re.compile(r"(?<![\w-])-[\w-]{1,60}$")
_PLAIN_WORD = re.compile(r"\W{0,3}(?:[^\W\d_]+(?:[-'][^\W\d_]+)*)?[.?:]?")


def find(text: str) -> Iterator[Place]:
    for pair in _VALUE_BEFORE_NAME.finditer(text):
        if _LABEL.search(pair["name"]):
            yield pair.span("value")
    covered = 0
    for label in _LABEL.finditer(text):
        binding = _BINDING.match(text, label.end())
        if binding and binding.end() >= covered and (value := _value_after(label, binding)):
            covered = value.end()
            yield value.span("value")


def _value_after(label: re.Match[str], binding: re.Match[str]) -> re.Match[str] | None:
    text = label.string
    is_vague = _SECRET_LABEL.search(text, label.start(), label.end()) is None
    if binding["element"]:
        unquoted = _REST_OF_ELEMENT
    elif binding[0][-1].isspace() and not binding["space"] and not is_vague:
        unquoted = _WORDS
    else:
        unquoted = _WORD
    start = binding.end()
    value = _QUOTED.match(text, start) or _IN_CURLY_QUOTES.match(text, start) or unquoted.match(text, start)
    if value is None:
        return None
    if is_vague and not is_generated(value["value"]):
        return None
    if binding["space"] and _is_mention(label, value["value"]):
        return None
    return value


def _is_mention(label: re.Match[str], next_word: str) -> bool:
    """Whether it is a word of a sentence, as in "the password reset page", and so labels nothing."""
    is_option = _OPTION.search(label.string, max(label.start() - 40, 0), label.end()) is not None
    return not is_option and not label[0].isupper() and _PLAIN_WORD.fullmatch(next_word) is not None
