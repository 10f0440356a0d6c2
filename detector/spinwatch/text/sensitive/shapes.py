"""What is known by its shape alone: providers' keys, other random strings and e-mail addresses.

Most prefixes are facts from the rule set of gitleaks (config/gitleaks.toml). Lengths are not held to, since providers
change them and a key may have been cut.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from spinwatch.text.sensitive import Place
from spinwatch.text.sensitive.randomness import is_generated, is_random

_PREFIXES = (
    r"[sprw]k[-_.]",  # OpenAI, Anthropic, OpenRouter, Langfuse, Stripe, Mapbox and others; not sk-learn
    r"(?:gsk|r8|hf|api_org|fw|jina|pcsk|lsv2|ls_|e2b|tgp_v1|wandb_v1|pylf_v\d|bb_live|sk_car)_",  # models and tools
    r"(?:xai|pplx|tvly|nvapi|csk|fc|pa|llx|sess|bedrock-api-key)-",
    r"(?:gh[pousr]|github_pat)_",
    r"gl(?:pat|ptt|cbt|dt|ffct|ft|imt|agent|oas|rt|soat)-|GR1348941",  # GitLab
    r"ATATT|ATBB|ATCTT",  # Atlassian
    r"(?:npm|rubygems|CLOJARS|dckr_pat|dckr_oat|sgp|sq[uap]|bkua|CCIPAT)_|pypi-|AKCp|cmVmd",  # packages and builds
    r"AIza|GOCSPX-|ya29\.|1//0",  # Google
    r"ABSK|LTAI|AKID|AQVN|amzn\.mws\.",  # Bedrock, Alibaba, Tencent, Yandex and Amazon's marketplace
    r"(?:do[opr]_v1|fo1|fm[12][ar]?|nf[pcou]|rnd|sbp|sb_secret|pscale_[a-z]{2,5}|napi|npg|pnu)_",  # hosting
    r"(?:HRKU|pul|tk-us|dnkey|tskey|v1\.0)-|sha256~",
    r"hv[sbr]\.|dp\.(?:pt|st|ct|sa)\.|ops_|AGE-SECRET-KEY-",  # Vault, Doppler, 1Password and age
    r"(?:glc|glsa|sntry[su]|ph[xs]|hc[a-z]ik)_|NR[A-Z]{2}-|dt0[cs]\d\d\.",  # monitoring
    r"xox[a-z][-.]|xapp-",  # Slack
    r"SG\.|xkeysib-|xsmtpsib-|re_",  # SendGrid, Brevo and Resend
    r"(?:whsec|shp(?:at|ca|pa|ss)|rzp_live|rzp_test|shippo|duffel)_|sq0[a-z]{3}-|FLWSECK|EZ[AT]K|EAA[A-Z]",  # trade
    r"(?:lin_api|lin_oauth|ntn|secret|figd|tfp|rdme|sm_[aps]at)_|(?:PMAK|CFPAT|fio-u|p8e|ico|pat-[a-z]{2}\d)-|sl\.",
)
_PREFIXED = re.compile(rf"(?<![A-Za-z0-9])(?:{'|'.join(_PREFIXES)})(?P<rest>[\w+/=~-][\w.+/=~-]{{11,}})", re.A)
# These need no second look.
_SURE_SHAPES = (
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?:[^-]|-(?!----END ))*+(?:-----END [A-Z0-9 ]{1,50}-{0,5})?",
    r"PuTTY-User-Key-File-[\s\S]*",
    r"eyJ[\w-]{8,}[\w.+/=-]*",  # JSON in base64, as in a JWT
    r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{12,}",  # AWS
    r"(?:dapi|SK|key-)[0-9a-f]{32}[\w-]*",  # Databricks, Twilio and Mailgun
    r"AC[0-9a-f]{32}:[0-9a-f]{32}",  # Twilio's account and token
    r"[0-9a-f]{32}-us\d{1,2}",  # Mailchimp
    r"pat[A-Za-z0-9]{14}\.[0-9a-f]{32,}",  # Airtable
    r"A3-[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5}",  # 1Password
    r"API-[A-Z0-9]{26,}",  # Octopus Deploy
    r"[\w~.]{3}\dQ~[\w~.-]{20,}",  # Microsoft Entra
    r"[A-Za-z0-9]{14}\.atlasv1\.[\w=-]+",  # Terraform
    r"[MNO][\w-]{22,27}\.[\w-]{6}\.(?=[\w-]{0,37}\d)[\w-]{27,}",  # Discord
    r"(?:bot)?\d{6,16}:A[\w-]{30,}",  # Telegram
    r"\$(?:2[abxy]|[156y]|apr1|argon2(?:id|i|d))\$[\w./$=,+]{20,}",  # a password's hash
)
_SURE = re.compile(rf"(?<![A-Za-z0-9])(?:{'|'.join(_SURE_SHAPES)})", re.A)
# The second form finds one amid text without spaces. A package's version, as in react@18.2.0, is no domain.
_EMAIL = re.compile(
    r"""(?<![\w.+-])[\w.+-]{1,64}+@(?:[\w-]{1,63}+\.){1,8}[^\W\d_][\w-]{1,62}
      | (?a:(?<![\w.+-])[\w.+-]{1,64}+@(?:[\w-]{1,63}+\.){1,8}[A-Za-z][\w-]{1,62})""",
    re.X,
)
_BASE64 = re.compile(r"[\w+/-]{32,}={0,2}", re.A)
_PART_OF_PATH = re.compile(r"[\w+-]{32,}", re.A)
_UNBROKEN = re.compile(r"[A-Za-z0-9]{32,}")
# A random string has a dash in 64 characters, and a name such as Qwen/Qwen3-235B-A22B-Instruct-2507 many more.
_MIN_CHARS_PER_DASH = 10
# Model providers' ids of calls and replies are random, and no secret.
_PUBLIC_ID = re.compile(r"chatcmpl-|(?:call|toolu|srvtoolu|msg|req|resp)_")


def find(text: str) -> Iterator[Place]:
    for match in _SURE.finditer(text):
        yield match.span()
    for match in _PREFIXED.finditer(text):
        if _is_key(match["rest"]):
            yield match.span()
    for match in _BASE64.finditer(text):
        yield from _random_parts(match)
    if "@" in text:
        for match in _EMAIL.finditer(text):
            yield match.span()


def _is_key(rest: str) -> bool:
    """A file's name may start as a key does, so what follows a slash is no evidence."""
    return is_generated(rest.partition("/")[0]) or is_random(rest)


def _random_parts(match: re.Match[str]) -> Iterator[Place]:
    """All of it, or else a part of the path or the name that it is."""
    if _PUBLIC_ID.match(match[0]):
        return
    if _is_random_string(match[0]):
        yield match.span()
        return
    for pattern in (_PART_OF_PATH, _UNBROKEN):
        for part in pattern.finditer(match.string, *match.span()):
            if _is_random_string(part[0]):
                yield part.span()


def _is_random_string(text: str) -> bool:
    return text.count("-") * _MIN_CHARS_PER_DASH < len(text) and is_random(text)
