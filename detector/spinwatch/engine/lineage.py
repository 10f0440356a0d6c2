"""Find the spans above a span, at a cost that does not grow with the depth of its trace."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from spinwatch.bounded import BoundedDict
from spinwatch.engine.attribution import is_evaluator, owns_steps
from spinwatch.model.spans import Span
from spinwatch.model.steps import Ancestor, Role, Step

MAX_DEPTH = 64
"""Up to this depth a step is shown all the spans above it. Deeper, it is shown those that `pruned` keeps."""

_KEPT_AT_EACH_END = 16
# What an ancestor can decide about a step. Of several with one trait, the nearest or the outermost decides.
_TRAITS: tuple[Callable[[Ancestor], object], ...] = (
    owns_steps,
    is_evaluator,
    lambda span: span.identity.role is Role.AGENT,
    lambda span: span.identity.job,
    lambda span: span.identity.guard,
    lambda span: span.identity.agent,
    lambda span: span.identity.task_type,
    lambda span: span.identity.conversation,
    lambda span: span.identity.scope,
    lambda span: span.evaluations,
    lambda span: span.linked_traces,
    lambda span: span.open,
)
# Enclosing spans that were already judged are kept for children that come later still.
_REMEMBERED = 20_000
_CALLS = (Role.MODEL, Role.TOOL)


class SharedAncestor:
    """Holds an enclosing span's `Ancestor`. Every chain through that span shares it, so one update reaches them all."""

    __slots__ = ("ancestor",)

    def __init__(self, ancestor: Ancestor) -> None:
        self.ancestor = ancestor


R = TypeVar("R", bound=SharedAncestor)


def pruned(chain: tuple[R, ...]) -> tuple[R, ...]:
    """Shorten a long chain of ancestors, nearest first, to its two ends and the spans that affect a step's run."""
    if len(chain) <= MAX_DEPTH:
        return chain
    middle = chain[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]
    kept = {*chain[:_KEPT_AT_EACH_END], *chain[-_KEPT_AT_EACH_END:]}
    # Each guard has a budget of its own.
    kept.update(each for each in middle if each.ancestor.identity.guard and each.ancestor.open)
    for has_trait in _TRAITS:
        if having := [each for each in middle if has_trait(each.ancestor)]:
            kept.update((having[0], having[-1]))
    return tuple(each for each in chain if each in kept)


def inner_first(span: Span) -> float:
    """A sort key that puts a child before its parent, for spans that end at the same time."""
    return span.root - span.start


_Chain = tuple[SharedAncestor, ...]


class Lineage:
    """Finds a span's ancestors for the receiver and `scan`, which see a span only once it has ended.

    An ancestor was either judged already, or is still in the caller's buffer, where `find_waiting` looks it up.
    """

    def __init__(self, find_waiting: Callable[[int, int], Span | None], read: Callable[[Span], Ancestor]) -> None:
        self._find_waiting = find_waiting
        self._read = read
        # Each enclosing span, followed by those above it as far as they were known at the last walk.
        self._chains: BoundedDict[tuple[int, int], _Chain] = BoundedDict(_REMEMBERED)

    def above(self, span: Span) -> list[Ancestor]:
        """The known spans above this one, nearest first."""
        chain = self._chains.get((span.trace_id, span.parent_id))
        if chain is None or chain[-1].ancestor.parent_id:  # more may be known by now
            chain = self._longest_chain_above(span)
        ancestors = [each.ancestor for each in chain]
        return _with_one_root(ancestors) if len(ancestors) > 1 else ancestors

    def ended(self, step: Step) -> None:
        """Record that a span was judged. As an ancestor it is no longer open, and has no evaluations left to give."""
        key = step.trace_id, step.span_id
        chain = self._chains.get(key)
        if chain is None and step.identity.role in _CALLS:
            return
        ancestor = Ancestor(step.span_id, step.parent_id, step.root, step.start, step.identity)
        if chain is None:
            chain = (SharedAncestor(ancestor),)
        chain[0].ancestor = ancestor
        self._chains.put(key, chain)

    def _longest_chain_above(self, span: Span) -> _Chain:
        pieces = self._partial_chains_above(span)
        chain = pieces.pop() if pieces else ()
        for piece in reversed(pieces):
            # Parents that form a circle would be in it twice.
            chain = pruned(tuple(dict.fromkeys(piece + chain)))
            self._chains.put((span.trace_id, chain[0].ancestor.span_id), chain)
        return chain

    def _partial_chains_above(self, span: Span) -> list[_Chain]:
        """Known chains, each of which begins where the one before it stops."""
        pieces: dict[int, _Chain] = {}
        parent_id = span.parent_id
        while parent_id and parent_id not in pieces and (piece := self._find(span.trace_id, parent_id)):
            pieces[parent_id] = piece
            parent_id = piece[-1].ancestor.parent_id
        return list(pieces.values())

    def _find(self, trace_id: int, span_id: int) -> _Chain | None:
        chain = self._chains.get((trace_id, span_id))
        if chain is None and (span := self._find_waiting(trace_id, span_id)) is not None:
            chain = (SharedAncestor(replace(self._read(span), open=True)),)
            self._chains.put((trace_id, span_id), chain)
        return chain


def _with_one_root(ancestors: list[Ancestor]) -> list[Ancestor]:
    """A span whose parent is remote, but known, is no root."""
    for index, ancestor in enumerate(ancestors[:-1]):
        if ancestor.root:
            ancestors[index] = replace(ancestor, root=False)
    return ancestors
