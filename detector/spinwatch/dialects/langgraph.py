"""What LangGraph's run metadata means, whichever instrumentation carries it."""

from __future__ import annotations

from spinwatch.text.basics import label


def subgraph(checkpoint_namespace: object) -> str | None:
    """The invocation of a nested graph that a node ran in. A namespace reads `outer:id|node:id`."""
    return label(checkpoint_namespace.rpartition("|")[0]) if isinstance(checkpoint_namespace, str) else None
