"""Follow one agent's attempts, and give evidence while their level of repetition is high."""

from __future__ import annotations

from copy import deepcopy

from msgspec import Struct

from spinwatch.model.findings import Evidence
from spinwatch.model.steps import ModelCall, ToolCall
from spinwatch.settings import Settings
from spinwatch.signals.base import Observation, Repeat, Trend
from spinwatch.signals.repetition.features import Features, ReplyFeatures, Variation
from spinwatch.signals.repetition.level import Level, scale_for
from spinwatch.signals.repetition.path import PathDigest
from spinwatch.signals.repetition.sentences import describe
from spinwatch.signals.repetition.weights import Attempt, Weights, weigh
from spinwatch.text.basics import clip

_TOOLS_NAMED = 4
_EXCERPT_CHARS = 1_000
_MODEL = "the model"
# A loop of weak repeats fades as fast as it rises. It is critical once they add up to this many times the threshold.
_LASTING = 3
# Longer arguments are a piece of work, such as a draft, and not the name of an item.
_ITEM_CHARS = 80


class _Share(Struct, frozen=True):
    """What one tool, or the model, has added to the level."""

    weight: float
    by_term: dict[str, float]
    attempts: int
    latest: Features

    @property
    def failing(self) -> bool:
        return not isinstance(self.latest, ReplyFeatures) and self.latest.failed


class Repetition:
    """Holds while one agent's level of repeats is above the warning threshold."""

    __slots__ = (
        "_carried",
        "_evidence",
        "_excerpts",
        "_level",
        "_meter",
        "_settings",
        "_shares",
        "_since_step",
        "_since_tokens",
        "explored",
        "other_item",
    )

    def __init__(self) -> None:
        from spinwatch.signals.repetition.meter import FeatureMeter  # noqa: PLC0415 - it imports NumPy

        # Whether the latest tool call brought anything that the agent had not seen.
        self.explored = True
        # Whether the latest work was about another item than the work before.
        self.other_item = False
        self._meter = FeatureMeter()
        self._level = Level()
        self._evidence: Evidence | None = None
        # The run's steps and tokens at the last progress, and what has raised the level since.
        self._since_step = 0
        self._since_tokens = 0
        self._shares: dict[str, _Share] = {}
        self._excerpts: dict[str, dict[str, str]] = {}
        self._carried = False
        # Those that the evidence was last judged by.
        self._settings: Settings | None = None

    @property
    def path(self) -> PathDigest:
        return self._meter.path

    def knows_request(self, turn: int) -> bool:
        return self._meter.knows_request(turn)

    def heir(self) -> Repetition:
        """A copy for a new agent, which has seen what this one has and is as far into any loop."""
        heir = deepcopy(self)
        heir.explored = True
        heir.other_item = False
        heir._meter.hand_on()  # noqa: SLF001 - of this class
        return heir

    def carry_over(self) -> None:
        """Go on in the next run of a conversation, whose steps and tokens count from zero."""
        self._since_step = 0
        self._since_tokens = 0
        self._evidence = None
        self._carried = bool(self._shares)

    def measure(self, call: ModelCall | ToolCall, observation: Observation, weights: Weights) -> Repeat | None:
        """Remember a call, and weigh it if it is an attempt. `observe` expects the result in `Observation.repeat`."""
        features = self._features(call, observation)
        return None if features is None else weigh(features, observation.settings, weights)

    def note_score(self, trend: Trend | None) -> None:
        self._meter.scored = True
        if trend is not None and (trend.improved or trend.rounds):
            self._meter.falling_short = not trend.improved

    def observe(self, observation: Observation) -> Evidence | None:
        repeat = observation.repeat
        if not observation.settings.repetition.enabled:
            return None
        if self._evidence is not None and observation.settings is not self._settings:
            self._judge_afresh(observation)
        if observation.trend and observation.trend.improved:
            self._level.reset()
            self._progress(observation)
        if not isinstance(repeat, Attempt):
            return self._evidence
        counts = self._level.add(repeat.change, fade=repeat.fade, in_batch=repeat.features.timing.in_batch)
        if not counts:
            return self._evidence
        if not self._level.value:
            self._progress(observation)
        elif repeat.change > 0:
            self._note(repeat, observation)
            self._judge(observation)
        return self._evidence

    def _features(self, call: ModelCall | ToolCall, observation: Observation) -> Features | None:
        start = observation.start
        end = observation.end
        settings = observation.settings
        if isinstance(call, ModelCall):
            features = self._meter.model_call(call, start, end, observation.similarity, settings.repetition.similarity)
            self.other_item = isinstance(features, ReplyFeatures) and features.another_task
            return features
        tool = settings.tools.get(call.name)
        if tool is not None and tool.ignore:
            self._meter.skip_tool_call()
            return None
        outcome = self._meter.tool_call(call, start, end, observation.similarity)
        self.explored = outcome is None or outcome.times == 1
        names_an_item = len(call.arguments or "") <= _ITEM_CHARS
        if outcome is not None and names_an_item and outcome.variation is Variation.NEXT_ITEM:
            self.other_item = self.explored and not outcome.failed
        return outcome

    def _progress(self, observation: Observation) -> None:
        self._evidence = None
        self._carried = False
        self._shares.clear()
        self._excerpts.clear()
        self._since_step = observation.number
        self._since_tokens = observation.tokens

    def _note(self, repeat: Attempt, observation: Observation) -> None:
        features = repeat.features
        subject = _MODEL if isinstance(features, ReplyFeatures) else features.tool or _MODEL
        before = self._shares.get(subject) or _Share(weight=0.0, by_term={}, attempts=0, latest=features)
        by_term = before.by_term | {name: before.by_term.get(name, 0) + part for name, part in repeat.parts.items()}
        self._shares[subject] = _Share(before.weight + repeat.change, by_term, before.attempts + 1, features)
        # Text is kept only once a finding is near.
        if self._level.value >= observation.settings.repetition.warn_after / 3:
            self._excerpts[subject] = _excerpts(observation.step) or self._excerpts.get(subject, {})
        if len(self._shares) > _TOOLS_NAMED:
            least = min(self._shares, key=lambda name: self._shares[name].weight)
            del self._shares[least]
            self._excerpts.pop(least, None)

    def _judge_afresh(self, observation: Observation) -> None:
        """Hold what was seen to new settings. Tools that are now ignored take their share of the level along."""
        before = sum(share.weight for share in self._shares.values())
        for name, tool in observation.settings.tools.items():
            if tool.ignore:
                self._shares.pop(name, None)
        self._level.scale(sum(share.weight for share in self._shares.values()) / before)
        self._evidence = None
        if self._shares:
            self._judge(observation)

    def _judge(self, observation: Observation) -> None:
        self._settings = observation.settings
        settings = observation.settings.repetition
        level = self._level.value + 1e-9
        # A dear run is warned of sooner. It is not paged for sooner: that takes a cost finding of its own.
        if level * scale_for(observation.cost, observation.median) < settings.warn_after and self._evidence is None:
            return
        # One member speaks for a cycle, the same one whichever came last: a failing one if there is any.
        most = max(share.weight for share in self._shares.values())
        members = sorted(name for name, share in self._shares.items() if share.weight >= most / 3)
        subject = min(members, key=lambda name: (not self._shares[name].failing, name == _MODEL))
        share = self._shares[subject]
        description = describe(max(share.by_term, key=share.by_term.__getitem__), share.latest, share.attempts)
        sentence = f"{subject} {description.words}"
        if others := [name for name in members if name not in (subject, _MODEL)]:
            sentence += f", in a cycle with {' and '.join(others)}"
        if self._carried:
            sentence += ", counting earlier runs of its conversation"
        lasted = sum(each.weight for each in self._shares.values())
        self._evidence = Evidence(
            kind=description.kind,
            subject=subject,
            sentence=sentence,
            prolonged=level >= settings.critical or lasted >= _LASTING * settings.critical,
            since_step=self._since_step + 1,
            since_tokens=self._since_tokens,
            facts={"repeats": description.times, "level": round(self._level.value, 2), "tools": members},
            content=self._excerpts.get(subject, {}),
        )


def _excerpts(step: object) -> dict[str, str]:
    texts: dict[str, str | None] = {}
    if isinstance(step, ToolCall):
        texts = {"arguments": step.arguments, "result": step.result}
    elif isinstance(step, ModelCall):
        texts = {"text": step.text, "result": step.error}
    return {name: clip(text, _EXCERPT_CHARS) for name, text in texts.items() if text}
