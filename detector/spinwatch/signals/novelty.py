"""Recognise a result that was seen before, apart from its volatile parts.

Masking costs several times what a span does, so a long text is masked only once a sample from its
middle says that it may match an earlier one. The sample only ever rules a match out.
"""

from __future__ import annotations

import string
from zlib import adler32

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from spinwatch.bounded import BoundedDict
from spinwatch.text.arguments import echoes
from spinwatch.text.basics import encode
from spinwatch.text.masking import result_digest

# Each text leaves one or two digests, so this reaches back over sixty or more.
_DIGESTS = 128
_SAMPLES = 5
_COMPARED_BY_SIZE = 2
_UNMASKED_TEXTS = 3
# The newest text is kept up to the first size, and those before it while all fit the second.
_NEWEST_BYTES = 6_000
_UNMASKED_BYTES = 3_500
# Shorter texts are cheap to mask, and too short to sample.
_SHORT_BYTES = 400
_HALF_SAMPLE = 200
# Volatile values of different lengths shift what follows them.
_SHIFT_BYTES = 50
# Echoed arguments, durations and the sample's cut ends explain this many new words, and no more.
_NEW_WORDS = 8
_SHAPE_BYTES = 4_000
_HEX_DIGITS = string.hexdigits.encode()
_SEPARATORS = bytes.maketrans(b"\"',;{}[]()<>=/\\|", b" " * 16)


class _Sample(Struct, gc=False):
    """What is kept of a long result, to rule out cheaply that a later one matches it."""

    identity: int
    size: int
    # A digest of the text without its digits, and a sum of the same that ignores order.
    shape: int
    letters: int
    middle: str
    # Until it has been masked, and while there is room: the result, and the arguments that it may echo.
    text: str | None
    arguments: str | None


class Novelty:
    """The results that one agent has seen."""

    __slots__ = ("_identities", "_samples")

    def __init__(self) -> None:
        self._identities: BoundedDict[int, int] = BoundedDict(_DIGESTS)
        self._samples: list[_Sample] = []

    def identify(self, text: str, arguments: str | None = None, *, suspect: bool = False) -> tuple[int, int]:
        """A number shared by all texts that say the same, and the text's exact digest. A `suspect` is always masked."""
        data = encode(text)
        exact = xxh3_64_intdigest(data)
        identity = self._identities.get(exact)
        if identity is None:
            identity = exact
            if suspect or len(data) <= _SHORT_BYTES or self._may_match(data, exact, text, arguments):
                masked = ~result_digest(text, echoes(arguments))  # negative, so apart from the exact digests
                identity = self._identities.get(masked, exact)
                self._identities.put(masked, identity)
        self._identities.put(exact, identity)
        return identity, exact

    def _may_match(self, data: bytes, exact: int, text: str, arguments: str | None) -> bool:
        size = len(data)
        reach = _HALF_SAMPLE + _SHIFT_BYTES
        skeleton = data[:_SHAPE_BYTES].translate(None, _HEX_DIGITS)
        middle = data[max(size // 2 - reach, 0) : size // 2 + reach].translate(_SEPARATORS).decode("latin-1")
        shape = xxh3_64_intdigest(skeleton)
        letters = len(skeleton) << 16 | adler32(skeleton) & 0xFFFF
        this = _Sample(exact, size, shape, letters, middle, text, arguments)
        words = middle[_SHIFT_BYTES:-_SHIFT_BYTES].split()
        tries = _COMPARED_BY_SIZE
        match = None
        for earlier in self._samples:
            if earlier.letters == letters and earlier.shape != shape:
                match = earlier  # the same items in another order
                break
            if (tries > 0 or (tries == 0 and earlier.shape == shape)) and abs(earlier.size - size) < size // 4:
                tries -= 1
                if _has_little_new(words, earlier.middle):
                    match = earlier
                    break
        if match is not None:
            if match.text is not None:
                self._identities.put(~result_digest(match.text, echoes(match.arguments)), match.identity)
            self._samples.remove(match)
            this.text = this.arguments = None
        self._keep(this)
        return match is not None

    def _keep(self, newest: _Sample) -> None:
        self._samples.insert(0, newest)
        del self._samples[_SAMPLES:]
        room = _UNMASKED_BYTES
        for place, kept in enumerate(self._samples[: _UNMASKED_TEXTS + 1]):
            if kept.text is not None:
                room -= kept.size + len(kept.arguments or "")
                if (room < 0 if place else kept.size > _NEWEST_BYTES) or place == _UNMASKED_TEXTS:
                    kept.text = kept.arguments = None  # its repeats are then recognised one later


def _has_little_new(words: list[str], earlier: str) -> bool:
    new = set()
    for word in words:
        if word in earlier:
            continue
        size = len(word)
        if size > _HALF_SAMPLE:
            return False
        # What looks like an id, a time or a duration is no news.
        if word.isalpha() or not (size >= 12 or (size >= 8 and ":" in word) or (word[-1] == "s" and word[0] <= "9")):
            new.add(word)
            if len(new) > _NEW_WORDS:
                return False
    return True
