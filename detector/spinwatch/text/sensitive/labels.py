"""What a name such as `DB_PASSWORD` or `sortKey` says about the value that it labels."""

from __future__ import annotations

import re
from enum import IntEnum
from functools import lru_cache


class Hint(IntEnum):
    """How strongly a label suggests a secret. The weaker it is, the more its value must look like one."""

    NONE = 0
    # Often something else, as `key` and `signature` are.
    WEAK = 1
    # A secret that a machine makes up.
    TOKEN = 2
    # A secret that a person makes up, so it may be any word.
    PASSWORD = 3


_IN_OTHER_LANGUAGES = (
    "mot\\ de\\ passe|passwort|kennwort|wachtwoord|contraseña|senha|пароль|密码|密碼|パスワード|비밀번호"
)
LABEL = re.compile(
    rf"""(?a:(?<![\w-])(?=[\w-]{{0,60}}?
            (?:pass|pw|secret|token|key|auth|cred|cookie|sig|sess|sid|salt|hmac|pat\b|pin\b|otp|psk|cv[cv]|mnemonic)
         )[\w-]{{1,100}}+(?:(?<=secret)\ key|(?<=session)\ id)?)
      | (?:api|access|private|licen[sc]e|account|encryption)\ key\b
      | {_IN_OTHER_LANGUAGES}""",
    re.I | re.X,
)

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\x00-\x7f]+")
# They say which secret it is, or in what form.
_AFTERTHOUGHTS = frozenset(
    {"value", "base", "b", "hex", "raw", "plain", "text", "string", "str", "data", "hash", "confirm", "confirmation"}
    | {"old", "new", "prod", "production", "staging", "dev", "test", "live", "primary", "secondary", "v"}
)
# The first that matches counts. Words are joined by "_", and some names have none between theirs, as PGPASSWORD.
_ENDINGS = (
    (Hint.NONE, r"(?:^|_)(?:by|com|sur|first_|second_|forward_|backward_)pass"),
    (Hint.NONE, r"(?:^|_)(?:page|next|continuation|cancellation|eos|bos|pad|unk|sep|cls|mask|stop|max|per)_token"),
    (Hint.NONE, r"(?:^|_)(?:public|pub|cache|foreign|sort|partition|idempotency|object|issue|hot|mon|tur)_?key"),
    (Hint.PASSWORD, r"pass_?(?:word|wd|phrase|code)|(?:_|db|ssh|store|key|require)pass|pwd|_pw|masterauth|mnemonic"),
    (Hint.PASSWORD, r"(?:api|access|private|secret)_?key|_secret|(?:^|_)(?:psk|cvv|cvc)|^authorization|^cookie"),
    (Hint.PASSWORD, r"(?:access|auth|api|refresh|bearer|session|bot)_?token"),
    (Hint.PASSWORD, r"de_passe|wort|woord|contrase_?ñ_?a|senha|[^\x00-\x7f]"),
    (Hint.TOKEN, r"token|secret|credentials?|authorization|cookie|(?:^|_)(?:pass|pw|pin|otp|creds)"),
    (Hint.TOKEN, r"(?:account|app|auth|client|encryption|licen[sc]e|master|shared|signing|subscription)_?key"),
    (
        Hint.WEAK,
        r"(?:key|token|secret|password)s?|auth(?:_code)?|signature|sess(?:ion)?(?:_?id)?|(?:^|_)(?:sig|sid|salt|hmac|pat)",
    ),
)
_HINTS = tuple((hint, re.compile(rf"(?:{ending})$")) for hint, ending in _ENDINGS)
_SECRET_INSIDE = re.compile(r"password|secret|token_|api_?key")
_ABOUT_A_SECRET = re.compile(r"_(?:id|name|file|path|dir|url|uri|endpoint|arn|type|at|time|count|length|version)$")


@lru_cache(maxsize=1_024)
def hint_of(label: str) -> Hint:
    words = [word.lower() for word in _WORD.findall(label)]
    while len(words) > 1 and words[-1] in _AFTERTHOUGHTS:
        words.pop()
    name = "_".join(words)
    for hint, ending in _HINTS:
        if ending.search(name):
            is_variable = label.isupper() and "_" in label  # of the environment, as in AZURE_OPENAI_KEY
            return Hint.TOKEN if hint is Hint.WEAK and is_variable and name.endswith("key") else hint
    if _SECRET_INSIDE.search(name) and not _ABOUT_A_SECRET.search(name):
        return Hint.WEAK
    return Hint.NONE
