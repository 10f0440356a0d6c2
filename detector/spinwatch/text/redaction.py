"""Remove secrets and e-mail addresses from content that the user chose to export."""

from __future__ import annotations

import re

from spinwatch.settings import Content
from spinwatch.text.basics import clip, printable

_REDACTED = "[redacted]"
# Read past the cut, so that a secret which straddles it is still recognised.
_OVERHANG = 400

_SECRETS = re.compile(
    r"""-----BEGIN\ [A-Z ]{0,30}PRIVATE\ KEY[\s\S]*
      | (?u:(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,8})
      | (?<![\w.+-])[\w.+-]{1,64}(?:@|%40)[\w-]{1,63}(?:\.[\w-]{1,63}){0,8}  # also amid unspaced text
      | (?<=://)[^\s/:@]{0,100}:[^\s/@]{1,200}(?=@)
      | (?:\b|(?<=\\[nrt]))(?:[sprw]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|pypi-|AIza|ya29\.|whsec_)
        [\w.-]{12,}
      | \b(?:AKIA|ASIA)[A-Z0-9]{12,}
      | \beyJ[\w-]{8,}[\w.-]*
      | \b(?i:bearer|basic)\ [\w.~+/=-]{12,}
      | (?<![\w+/-])(?=[\w+/-]{0,60}\d)(?=[\w+/-]{0,60}[a-z])(?=[\w+/-]{0,60}[A-Z])[A-Za-z0-9+]{32,}={0,2}
    """,
    re.X | re.A,
)
_ASSIGNED = re.compile(
    r"""((?:pass(?:word|wd|phrase)|pwd|secret|token|(?:api|access|private|secret)[_ -]?key|credentials?|authorization
          |cookie)\\?["']?(?:\ {0,3}[:=]\ {0,3}|\ is\ ))
        (?:(\\?["'])[^"'\n]{1,500}|[^\s"',;&}]{1,500})""",
    re.X | re.I,
)
_HEADER_OR_FLAG = re.compile(
    r"((?:authorization|cookie): {0,3})[^\"'\n]{1,1000}|(--(?:password|token|secret|api-key) )\S{1,500}", re.I
)


class Redactor:
    """Takes secrets and e-mail addresses out of a text, and cuts it short."""

    def __init__(self, settings: Content) -> None:
        self._max_chars = settings.max_chars
        self._own = [re.compile(pattern) for pattern in settings.redact]

    def __call__(self, text: str) -> str:
        """A bounded, printable excerpt of `text` without its secrets."""
        kept = text[: self._max_chars + _OVERHANG]
        cut = len(kept) < len(text)
        for pattern in (*self._own, _SECRETS):
            kept = pattern.sub(_REDACTED, kept)
        kept = _HEADER_OR_FLAG.sub(rf"\1\2{_REDACTED}", kept)
        kept = _ASSIGNED.sub(rf"\1\2{_REDACTED}", kept)
        if cut:  # redaction shortens text, which can bring the half of a secret at the cut into view
            kept = kept.rpartition(" ")[0] + "…" if " " in kept[-_OVERHANG:] else kept[: self._max_chars] + "…"
        return printable(clip(kept, self._max_chars), lines=True)
