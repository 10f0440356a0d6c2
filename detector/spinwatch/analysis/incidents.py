"""Group a scan's runs by their symptom and by the result that they keep getting, so that one outage is one line."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from spinwatch.model.findings import Evidence
from spinwatch.model.runs import RunRecord, Totals
from spinwatch.model.steps import Usage
from spinwatch.model.waste import Symptom, usage_by_model, waste_by_symptom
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


class Incident(Struct, frozen=True, kw_only=True):
    """Runs with one symptom that keep getting much the same result."""

    sentence: str
    fingerprint: str
    # That result, redacted. It is empty if the symptom has none.
    quote: str
    runs: int
    wasted_tokens: int
    wasted_by_model: Mapping[str, Usage]


class _StuckRun(Struct, frozen=True):
    """One run's part in a symptom."""

    symptom: Symptom
    evidence: Evidence
    # What keeps coming back, without what is particular to the run.
    text: str
    wasted: Totals


class Incidents:
    """Collects the findings of a scan, and groups them. Each token counts once, as in the overview."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact
        self._groups: defaultdict[tuple[str, tuple[str, ...]], list[_StuckRun]] = defaultdict(list)
        self._room = _MAX_FINDINGS

    def add(self, run: RunRecord) -> None:
        evidence_of = {episode.last.fingerprint: episode.last.evidence for episode in run.episodes}
        for symptom, tokens in waste_by_symptom(run).items():
            evidence = evidence_of.get(symptom.fingerprint)
            if evidence is None or not self._room or (symptom.is_about_cost and not tokens):
                continue
            self._room -= 1
            text = _generalised(evidence.content)
            # A 403 and a 500 are different incidents, however alike the rest of the reply is.
            codes = tuple(_STATUS_CODE.findall(text)[:1]) if symptom.signal == "repetition" else ()
            wasted = Totals(wasted_tokens=tokens, by_model=usage_by_model(run, tokens))
            self._groups[symptom.fingerprint, codes].append(_StuckRun(symptom, evidence, text, wasted))

    def grouped(self) -> list[Incident]:
        """The most wasteful first."""
        clusters = (cluster for group in self._groups.values() for cluster in _clusters(group))
        incidents = [_incident(cluster, self._redact) for cluster in clusters]
        return sorted(incidents, key=lambda incident: -incident.wasted_tokens)


def _generalised(content: Mapping[str, str]) -> str:
    text = content.get("result") or content.get("text") or content.get("objection") or ""
    for echo in echoes(content.get("arguments")):
        text = text if echo.isdigit() else text.replace(echo, "…")
    return ends(" ".join(text.split()), _COMPARED_CHARS)


def _clusters(group: Sequence[_StuckRun]) -> list[list[_StuckRun]]:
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


def _incident(cluster: Sequence[_StuckRun], redact: Callable[[str], str]) -> Incident:
    symptom = cluster[0].symptom
    commonest = Counter(each.text for each in cluster).most_common(1)[0][0]
    evidence = next(each.evidence for each in cluster if each.text == commonest)
    # Secrets go first: one that has been cut, or has lost its label, would not be recognised.
    quote = clip(_generalised({name: redact(text) for name, text in evidence.content.items()}), _QUOTED_CHARS)
    if symptom.signal == "cost":
        what = "cost far more than the task type's median or cap"
    elif symptom.signal == "verifier":
        what = f"stall on {symptom.subject}" + (f" with the same objection: {quote}" if quote else "")
    elif evidence.kind == "restated_text":
        what = f"keep saying: {quote}"
    else:
        what = f"repeat {symptom.subject}" + (f" with the same result: {quote}" if quote else "")
    wasted = sum((each.wasted for each in cluster), Totals())
    return Incident(
        sentence=f"{plural(len(cluster), 'run')} of {symptom.task_type} {what}",
        fingerprint=symptom.fingerprint,
        quote=quote,
        runs=len(cluster),
        wasted_tokens=wasted.wasted_tokens,
        wasted_by_model=wasted.by_model,
    )
