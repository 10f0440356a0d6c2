"""Group findings across runs by what is stuck, so that one outage reads as one line."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from spinwatch.model.findings import Finding
from spinwatch.model.runs import RunRecord
from spinwatch.text.arguments import echoes
from spinwatch.text.basics import clip, ends, plural
from spinwatch.text.masking import mask

_MAX_FINDINGS = 20_000
# Clustering takes time with the square of this. Rarer texts stay groups of their own.
_MAX_CLUSTERED = 1_000
_COMPARED_CHARS = 400
_QUOTED_CHARS = 90
_MAX_DISTANCE = 0.35
_STATUS_CODE = re.compile(r"(?<![\w.:/-])[45]\d\d(?![\w.]\w)")


class Incident(Struct, frozen=True):
    """Runs that are stuck in the same way."""

    sentence: str
    fingerprint: str
    trace_ids: tuple[int, ...]
    wasted_tokens: int


class _RunFinding(Struct, frozen=True):
    """One run's finding."""

    trace_id: int
    task_type: str
    finding: Finding
    # What keeps coming back, without what is particular to the run.
    text: str


class Incidents:
    """Collects the findings of a scan, and groups them."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact
        self._groups: defaultdict[tuple[str, tuple[str, ...]], list[_RunFinding]] = defaultdict(list)
        self._room = _MAX_FINDINGS

    def add(self, run: RunRecord) -> None:
        for finding in {each.last.fingerprint: each.last for each in run.episodes}.values():
            if self._room:
                self._room -= 1
                text = _generalised(finding.evidence.content)
                # A 403 and a 500 are different incidents, however alike the rest of the reply is.
                codes = tuple(_STATUS_CODE.findall(text)[:1]) if finding.signal == "repetition" else ()
                self._groups[finding.fingerprint, codes].append(_RunFinding(run.trace_id, run.task_type, finding, text))

    def grouped(self) -> list[Incident]:
        """The groups of two runs or more, the most wasteful first."""
        clusters = (cluster for group in self._groups.values() for cluster in _clusters(group))
        incidents = [_incident(cluster, self._redact) for cluster in clusters if len(cluster) > 1]
        return sorted(incidents, key=lambda incident: -incident.wasted_tokens)


def _generalised(content: Mapping[str, str]) -> str:
    text = content.get("result") or content.get("text") or content.get("objection") or ""
    for echo in echoes(content.get("arguments")):
        text = text if echo.isdigit() else text.replace(echo, "…")
    return ends(" ".join(text.split()), _COMPARED_CHARS)


def _clusters(group: Sequence[_RunFinding]) -> list[list[_RunFinding]]:
    texts = [text for text, _ in Counter(mask(each.text) for each in group if each.text).most_common(_MAX_CLUSTERED)]
    labels: dict[str, object] = {}
    if len(texts) > 1:
        # Imported here, since it takes a second and most scans do without it.
        from sklearn.cluster import AgglomerativeClustering  # noqa: PLC0415
        from sklearn.feature_extraction.text import TfidfVectorizer  # noqa: PLC0415
        from sklearn.metrics.pairwise import cosine_distances  # noqa: PLC0415

        vectors = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), use_idf=False, binary=True).fit_transform(
            texts
        )
        clustering = AgglomerativeClustering(
            None, metric="precomputed", linkage="average", distance_threshold=_MAX_DISTANCE
        )
        labels = dict(zip(texts, clustering.fit_predict(cosine_distances(vectors)), strict=True))
    clusters = defaultdict(list)
    for each in group:
        clusters[labels.get(masked := mask(each.text), masked)].append(each)
    return list(clusters.values())


def _incident(cluster: Sequence[_RunFinding], redact: Callable[[str], str]) -> Incident:
    first = cluster[0]
    evidence = first.finding.evidence
    commonest = Counter(each.text for each in cluster).most_common(1)[0][0]
    content = next(each.finding.evidence.content for each in cluster if each.text == commonest)
    # Secrets go first: one that has been cut, or has lost its label, would not be recognised.
    quote = clip(_generalised({name: redact(text) for name, text in content.items()}), _QUOTED_CHARS)
    if first.finding.signal == "cost":
        what = "cost far more than the task type's median or cap"
    elif first.finding.signal == "verifier":
        what = f"stall on {evidence.subject}" + (f" with the same objection: {quote}" if quote else "")
    elif evidence.kind == "restated_text":
        what = f"keep saying: {quote}"
    else:
        what = f"repeat {evidence.subject}" + (f" with the same result: {quote}" if quote else "")
    return Incident(
        f"{plural(len(cluster), 'run')} of {first.task_type} {what}",
        first.finding.fingerprint,
        tuple(each.trace_id for each in cluster),
        sum(each.finding.wasted_tokens for each in cluster),
    )
