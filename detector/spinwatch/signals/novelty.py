"""Recognise a text that was seen before, apart from its volatile parts.

Masking costs several times what a span does, so a long text is masked only once a cheap check says
that it may match an earlier one.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from spinwatch.bounded import Recent
from spinwatch.text.basics import encode

# Each text leaves two or three digests, so this reaches back over about a hundred.
_DIGESTS = 256
_UNMASKED_TEXTS = 4
_UNMASKED_BYTES = 12_000
# Shorter texts are cheap to mask, and too short to probe.
_SHORT_BYTES = 400
_PROBES = 5
_PROBE_BYTES = 24
_PROBED_BYTES = 16_000
_HEX_DIGITS = b"0123456789abcdefABCDEF"


class _Unmasked(Struct):
    """A long text that nothing has resembled yet."""

    identity: int
    size: int
    probes: list[bytes]
    masked_digest: Callable[[], int] | None


class Novelty:
    __slots__ = ("_identities", "_unmasked")

    def __init__(self) -> None:
        self._identities: Recent[int, int] = Recent(_DIGESTS)
        self._unmasked: list[_Unmasked] = []

    def identify(self, text: str, masked_digest: Callable[[str], int]) -> tuple[int, int]:
        """A number shared by all texts that say the same, and the text's exact digest."""
        data = encode(text)
        exact = xxh3_64_intdigest(data)
        identity = self._identities.get(exact)
        if identity is None:
            identity = exact
            if len(data) <= _SHORT_BYTES or self._resembles_another(data, exact, partial(masked_digest, text)):
                masked = ~masked_digest(text)  # negative, so apart from the exact digests
                identity = self._identities.get(masked, exact)
                self._identities.put(masked, identity)
        self._identities.put(exact, identity)
        return identity, exact

    def _resembles_another(self, data: bytes, exact: int, masked_digest: Callable[[], int]) -> bool:
        size = len(data)
        skeleton = data[:_PROBED_BYTES].translate(None, _HEX_DIGITS)
        shape = xxh3_64_intdigest(skeleton, seed=1)
        resembles = shape in self._identities
        self._identities.put(shape, exact)
        for earlier in self._unmasked:
            if abs(earlier.size - size) < size / 4 and _mostly_within(earlier.probes, skeleton):
                resembles = True
                if earlier.masked_digest is not None:
                    self._identities.put(~earlier.masked_digest(), earlier.identity)
                    earlier.masked_digest = None
        if not resembles:
            stride = max(len(skeleton) // _PROBES, 1)
            probes = [skeleton[at : at + _PROBE_BYTES] for at in range(stride // 2, len(skeleton), stride)]
            self._keep(_Unmasked(exact, size, probes, masked_digest))
        return resembles

    def _keep(self, newest: _Unmasked) -> None:
        self._unmasked = [newest, *self._unmasked[: _UNMASKED_TEXTS - 1]]
        room = _UNMASKED_BYTES
        for kept in self._unmasked:
            if kept.size > room:
                kept.masked_digest = None  # lets go of the text: its repeats are recognised one later
            else:
                room -= kept.size


def _mostly_within(probes: list[bytes], text: bytes) -> bool:
    misses = 0
    for probe in probes:
        if probe not in text:
            misses += 1
            if misses > _PROBES // 2:
                return False
    return True
