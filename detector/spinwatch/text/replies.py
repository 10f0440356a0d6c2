"""What kind of reply a tool gave. Tools rarely say so in a field, so this reads their words."""

from __future__ import annotations

import re
from enum import Enum

from spinwatch.text.basics import digest, encode, ends
from spinwatch.text.masking import mask

_READ_CHARS = 600
# In UTF-8 bytes, which weigh a Chinese character as about one English syllable.
_MAX_BARE_BYTES = 24
_MAX_ACKNOWLEDGEMENT_BYTES = 300
# An error this short that says "not found" is an answer about the thing that was asked for.
_MAX_NOTHING_BYTES = 80

_MIN_CONCLUSION_CHARS = 12
_OPENING_CHARS = 250
_STATUS_CHARS = 2_000

# Words of failure or waiting that do not mean it: denied, empty, or part of a path.
_DENIED = re.compile(
    r"""\b(?:0|no|zero|without|not|non)[ _-]?(?:[a-z]{1,12}\ )?(?:errors?|fail\w{0,4}|retr[iy]able|pending|running)
      |(?:error|fail|exception|invalid|retr[iy]able|pending|running|queued)\w{0,12}["']?\ ?[:=]\ ?
        (?:null|none|false|0(?![.\d])|\[\]|\{\}|""|'')
      |/(?:error|exception|fail)\w{0,30}|(?:error|exception|fail)\w{0,30}\.[a-z]{1,4}\b
      |(?:没有|无|未发现)\w{0,4}(?:错误|异常|失败)""",
    re.X,
)
_SUCCEEDED = re.compile(r"""\b(?:ok|success)["']?: ?true|\b(?:exit|return)_?code["']?: ?0\b""")
_UNDER_WAY = r"(?:running|pending|queued|started|scheduled|in[ _-]?progress|(?!miss|fail|err)[a-z]{3,12}ing)\b"
_STATUS = re.compile(rf"""\b(?:status|state|phase)["']? ?[:=] ?["']?{_UNDER_WAY}|(?-i:\b(?:RUNNING|PENDING)\b)""", re.I)
_WAITING = re.compile(
    r"""pending|queued|in[ _-]?progress|(?:still|is|:|")\ ?(?:running|processing|building|starting|waiting)
      |^(?:running|processing|building|starting|waiting)\W*$|waiting\ for|\bno\ new\b
      |provisioning|creating\b|initiali[sz]ing|not\ (?:yet|ready)
      |retr[iy]able|retry[ _-](?:after|in|later)|try\ again\ (?:later|in|shortly)|rate[ _-]?limit|too\ many\ requests
      |temporar(?:il)?y|overloaded|throttl|service\ unavailable|\b(?:429|503)\b
      |处理中|进行中|排队|等待|稍后|処理中|実行中
      |en\ cours|en\ proceso|pendiente|in\ bearbeitung|ausstehend|выполняется""",
    re.X,
)
_FAILURE = re.compile(
    r"""error|exception|traceback|\bfail(?:ed|ure|s)?\b|denied|forbidden|unauthori[sz]ed|invalid|rejected|refused
      |no\ such|cannot|can't|could\ not|unable\ to|timed\ out|"(?:ok|success)":\ ?false
      |错误|失败|异常|エラー|失敗|오류|ошибка|fehler|erreur""",
    re.X,
)
_NOTHING = re.compile(
    r"""\b(?:no|0|zero)\ (?:\w{1,20}\ )?(?:results?|match\w{0,3}|hits|rows|items|records|documents)
      |not\ found|nothing|\[\]|未找到|没有找到|无结果|見つかりません""",
    re.X,
)
_DONE = re.compile(
    r"""\b(?:ok|done|success\w{0,5}|saved|stored|created|updated|deleted|removed|added|appended|inserted|written|wrote
      |sent|posted|applied|edited|recorded|logged|noted|accepted|completed?|uploaded|scheduled|closed|passed)\b
      |成功|完成|已|しました|完了|완료|успешно|erfolgreich|succès|éxito""",
    re.X,
)
_TRANSIENT = re.compile(r"timed? ?out|connection (?:reset|refused|closed|error)|econn|\b50[24]\b|is locked|deadlock")
_EDIT = re.compile(r"^--- \S{1,200}\n\+\+\+ |\b(?:been|successfully) (?:edited|updated|modified|patched|written)\b")
# A verdict such as "nothing flagged" rightly reads the same for many inputs.
_ONLY_FLAGS = re.compile(r'\{(?:\s{0,9}"[\w/ -]{1,60}": ?(?:true|false|null|\{)[\s},]{0,9}){1,60}')
_EXCEPTION = re.compile(r"[\w.]{0,80}(?:Error|Exception|error|fatal|panic)\b")
_RECEIPT = re.compile(r"""\W{0,3}\w{0,20}(?:id|url|key|number)["']?:\ ?["']?[\w:/.-]{1,200}\W{0,3}""")
# An acknowledgement says so at once; further on, the same words are part of a message.
_SENTENCE_END = re.compile(r"[.!] |[。！]")


class ResultKind(Enum):
    """What a tool's result amounts to."""

    WAITING = "waiting"  # pending, or a failure that invites a retry
    FAILURE = "failure"
    NOTHING = "nothing"  # an empty search
    ACKNOWLEDGEMENT = "acknowledgement"  # reads the same whatever was done
    INFORMATION = "information"


def classify(text: str, *, failed: bool) -> ResultKind:
    sample = _DENIED.sub("", ends(text, _READ_CHARS).lower())
    size = len(encode(text[:_READ_CHARS]))
    short = size <= _MAX_ACKNOWLEDGEMENT_BYTES
    if len(text) <= _READ_CHARS and _WAITING.search(sample):
        return ResultKind.WAITING
    if size <= _MAX_NOTHING_BYTES and _NOTHING.search(sample):
        return ResultKind.NOTHING
    succeeded = short and _SUCCEEDED.search(sample)
    if failed or (_FAILURE.search(sample) and not succeeded):
        return ResultKind.FAILURE
    if _STATUS.search(text, 0, _STATUS_CHARS):
        return ResultKind.WAITING
    if short and _NOTHING.search(sample):
        return ResultKind.NOTHING
    done = short and _DONE.search(_SENTENCE_END.split(sample, 1)[0])
    if size <= _MAX_BARE_BYTES or done or (succeeded and size <= _MAX_NOTHING_BYTES) or is_receipt(sample):
        return ResultKind.ACKNOWLEDGEMENT
    return ResultKind.ACKNOWLEDGEMENT if _ONLY_FLAGS.fullmatch(text[:_READ_CHARS]) else ResultKind.INFORMATION


def is_receipt(text: str) -> bool:
    """Whether a reply is just one id."""
    return _RECEIPT.fullmatch(text) is not None


def shows_an_edit(text: str) -> bool:
    """Whether a reply only shows what was just written: a diff, or "edited" and then the new lines."""
    return _EDIT.search(text, 0, _OPENING_CHARS) is not None


def is_transient(text: str) -> bool:
    return _TRANSIENT.search(text[:_READ_CHARS].lower()) is not None


def conclusion_digest(text: str | None, *, failed: bool) -> int | None:
    """A digest of the error that a longer report ends with. What a traceback quotes above it varies with the call."""
    if not text or not (failed or "Traceback" in text[:_READ_CHARS]):
        return None
    above, _, line = text[-_READ_CHARS:].rstrip().rpartition("\n")
    is_error = above and len(line) >= _MIN_CONCLUSION_CHARS and _EXCEPTION.match(line)
    return digest(mask(line)) if is_error else None
