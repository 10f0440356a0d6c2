"""Secrets that are known by where they stand: in a URL, a header or a command line."""

from __future__ import annotations

import re
from collections.abc import Iterator

from spinwatch.text.sensitive import Place
from spinwatch.text.sensitive.randomness import is_generated

_WORD = r"""(?P<secret>"[^"\n]{1,200}"|'[^'\n]{1,200}'|[^\s"'$\\-][^\s"']{0,200})"""
# The rest of the same command, up to one of its options.
_THEN = r"\b(?:[^\n|;&]|(?<=\\)\n){0,300}?\s"
_SURE_PLACES = (
    # A password may hold an @, and a slash unless it could be a port.
    r"""://(?P<secret>[^\s/:"'\[]{0,200}:(?!\d{1,5}[/?#,])[^\s"'/]{1,200})@""",
    r"""://(?P<secret>[^\s/:"'\[]{0,200}:(?!\d{1,5}[/?#,])[^\s"'@]{1,200})@""",
    r"""(?<![\w.-])(?P<secret>[\w.-]{1,64}+:[^\s"']{1,100})@(?:tcp|unix)\(""",  # Go's MySQL driver
    r"""(?:jdbc:oracle:\w{1,9}:|\bsqlplus )(?P<secret>\w{1,64}/[^\s"'@]{1,100})""",
    r"""hooks\.(?:slack|zapier)\.com/\w{1,20}/(?P<secret>[\w/+-]+)""",
    r"""(?:discord(?:app)?\.com/api(?:/v\d{1,2})?/webhooks|\.office\.com/webhook\w{0,2})/(?P<secret>[\w/@-]+)""",
    r"""(?i:\b(?:authorization|cookie)): {0,3}(?P<secret>[^\s"'\\](?:[^"'\n\\]|(?<==)"[^"\s]{1,500}"){0,4000})""",
    r"""(?i:\bidentified (?:with \w{1,40} )?by) """ + _WORD,  # SQL
    r"""(?<![\w-])(?:-[a-zA-Z]{0,4}[uU]|--(?:proxy-)?user|--auth)[ =]?"""
    r"""(?P<quote>["'])?(?!\d{1,9}:\d)[\w.@+\\-]{0,100}:(?!//|\$)(?P<secret>(?(quote)[^"'\n]|[^\s"']){1,200})""",
    r"\b(?:mysql\w{0,9}|mariadb|7z|unrar)" + _THEN + "-p" + _WORD,
    r"\b(?:sshpass|login|mongo\w{0,9})" + _THEN + "-p ?" + _WORD,
    r"\b(?:sqlcmd|bcp|zip|unzip|mosquitto_[ps]ub)" + _THEN + "-P ?" + _WORD,
    r"(?:\brequirepass|\bmasterauth|\blogin\s{1,9}\S{1,100}\s{1,9}password) " + _WORD,  # Redis and .netrc
    r"\bredis-cli" + _THEN + "-a " + _WORD,
    r"\bldap[a-z]{3,6}" + _THEN + "-w " + _WORD,
    r"\bConvertTo-SecureString (?:-String )?" + _WORD,
    r"\bhtpasswd -[a-zA-Z]{0,4}b[a-zA-Z]{0,4} (?:\S{1,200} ){1,2}" + _WORD,
    r"""\s-U [\w./\\-]{1,100}%(?P<secret>[^\s"']{1,200})""",  # Samba
    r"""(?i:authorization)["'], ?["'](?:Basic|Bearer|Token) (?P<secret>[^\s"']{1,4000})""",
    r"\becho " + _WORD + r" ?\| ?(?:sudo -S|(?:sudo )?chpasswd|[^\n|]{0,200}--password-stdin)",
    r"""(?:[Aa]uth ?=? ?|\.login|[Cc]redentials?)\(["'][^"'\n]{0,100}["'], ?["'](?P<secret>[^"'\n]{1,200})""",
    r"(?m:^)[\w.*-]{1,100}:(?:\d{4,5}|\*):[\w*-]{1,64}:[\w*-]{1,64}:(?P<secret>\S{1,200})",  # .pgpass
)
# Words may stand here too, as in "basic understanding".
_LIKELY_PLACES = (
    r"(?i:\b(?:bearer|basic)) {1,3}(?P<secret>[\w.~+/=-]{10,})",
    r"://(?P<secret>[\w.~%+-]{10,500}+)@",  # a token as the user's name
    r"/(?:(?:web)?hooks?|with/key|tokens?|reset(?:[-_]password)?|invite)/(?P<secret>[\w-]{16,})",
    r"(?:infura\.io|alchemy\.com|quiknode\.pro)/(?:v\d/)?(?P<secret>[\w-]{16,})",
    r"[?&#](?:code|ticket|jwt|appid)=(?P<secret>[\w.~%+/=-]{16,})",  # OAuth and other sign-ins
)
_SURE = tuple(map(re.compile, _SURE_PLACES))
_LIKELY = tuple(map(re.compile, _LIKELY_PLACES))


def find(text: str) -> Iterator[Place]:
    for pattern in _SURE:
        for match in pattern.finditer(text):
            yield match.span("secret")
    for pattern in _LIKELY:
        for match in pattern.finditer(text):
            if is_generated(match["secret"]):
                yield match.span("secret")
