"""The repetition signal: the agent goes on acting, and learns or changes nothing.

`meter` works out the features of each attempt, `terms` and `weights` weigh them, `level` adds the weights up, and
`signal` turns a high level into evidence. Code outside this folder uses only the names below.
"""

from __future__ import annotations

from spinwatch.signals.repetition.reruns import Reruns
from spinwatch.signals.repetition.sentences import MODEL
from spinwatch.signals.repetition.signal import Repetition
from spinwatch.signals.repetition.weights import SHIPPED, Weights

__all__ = ["MODEL", "SHIPPED", "Repetition", "Reruns", "Weights"]
