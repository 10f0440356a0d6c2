"""Follow one agent's attempts, and give evidence while their level is high or one obstacle keeps coming back."""

from __future__ import annotations

from copy import deepcopy

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.model.findings import Evidence
from spinwatch.model.steps import ModelCall, ToolCall
from spinwatch.settings import Settings
from spinwatch.signals.base import LatestWork, Observation, Repeat
from spinwatch.signals.repetition.features import ReplyFeatures, RerunFeatures
from spinwatch.signals.repetition.level import Level, scale_for
from spinwatch.signals.repetition.meter import FeatureMeter
from spinwatch.signals.repetition.obstacles import Obstacles
from spinwatch.signals.repetition.reruns import PathDigest
from spinwatch.signals.repetition.sentences import MODEL, describe, excerpts
from spinwatch.signals.repetition.weights import Attempt, Weights, weigh

_TOOLS_NAMED = 4


class _Share(Struct):
    """What one tool, or the model, has added to the level."""

    latest: Attempt
    weight: float = 0.0
    attempts: int = 0
    by_term: dict[str, float] = {}
    excerpts: dict[str, str] = {}


class Repetition:
    """The repetition signal of one agent. `measure` sees each call before `observe` does."""

    def __init__(self) -> None:
        self.meter = FeatureMeter()
        self._obstacles = Obstacles()
        self._level = Level()
        self._evidence: Evidence | None = None
        # The run's steps and tokens at the last progress, and what has raised the level since.
        self._since = 0, 0
        self._shares: dict[str, _Share] = {}
        self._carried = False
        # Those that the evidence was last judged by.
        self._settings: Settings | None = None

    @property
    def path(self) -> PathDigest:
        return self.meter.path

    @property
    def latest_work(self) -> LatestWork:
        return self.meter.work

    def knows_request(self, turn: int) -> bool:
        return turn in self.meter.messages.requests

    def join(self, lead: Repetition) -> None:
        """Join the agents of a run, who hear each other's replies."""
        self.meter.messages.team = lead.meter.messages.team

    def heir(self, *, next_run: bool = False) -> Repetition:
        """A copy for a new agent, which has seen what this one has and is as far into any loop."""
        heir = deepcopy(self, {id(self.meter): self.meter.heir(), id(self._settings): self._settings})
        if next_run:
            heir._begin_next_run()  # noqa: SLF001 - of this class
        return heir

    def measure(self, call: ModelCall | ToolCall, now: Observation, weights: Weights) -> Repeat | None:
        """Remember a call, and weigh it if it is an attempt. `observe` expects the result in `Observation.repeat`."""
        if isinstance(call, ModelCall):
            features = self.meter.model_call(call, now)
            attempt = None if features is None else weigh(features, now.settings, weights)
            message = None if self.meter.messages.afresh else call.prompt.user_text
            is_rejected_again = message and self._obstacles.add_message(message, now)
            return Repeat(1.0) if is_rejected_again and attempt is None else attempt
        found = self.meter.tool_call(call, now)
        if found is None:
            return None
        attempt = weigh(found, now.settings, weights)
        if found.failed or self._obstacles.known:
            self._obstacles.add_tool_call(call, found, attempt.patience, now)
        return attempt

    def missed_turns(self, times: int, now: Observation, weights: Weights) -> Repeat | None:
        """What the level lacks, now that so many turns in a row are known to have failed as this one did."""
        attempt = weigh(RerunFeatures(tool=self.path.last_tool, times=times), now.settings, weights)
        lacking = attempt.change - self._level.value
        return replace(attempt, change=lacking) if lacking > 0 else None

    def observe(self, observation: Observation) -> Evidence | None:
        if not observation.settings.repetition.enabled:
            return None
        if self._evidence is not None and observation.settings is not self._settings:
            self._judge_afresh(observation)
        if observation.trend is not None and observation.trend.improved:
            self._level.scale(0)
            self._obstacles = Obstacles()
            self._progress(observation)
        attempt = observation.repeat
        if isinstance(attempt, Attempt):
            self.meter.work.repeated = attempt.weight > 0
            counts = self._level.add(attempt.change, attempt.patience, in_batch=attempt.features.timing.in_batch)
            if not self._level.value:
                self._progress(observation)
            elif counts and attempt.change > 0:
                self._note(attempt, observation)
                self._judge(observation)
        if self._obstacles.worst is None or (blocked := self._obstacles.evidence(observation)) is None:
            return self._evidence
        return blocked if self._evidence is None or blocked.prolonged > self._evidence.prolonged else self._evidence

    def _begin_next_run(self) -> None:
        """The steps and tokens of a conversation's next run count from zero."""
        self._since = 0, 0
        self._evidence = None
        self._carried = bool(self._shares)
        self._obstacles.begin_next_run()

    def _progress(self, observation: Observation) -> None:
        self._evidence = None
        self._carried = False
        self._shares.clear()
        self._since = observation.number, observation.tokens

    def _note(self, attempt: Attempt, observation: Observation) -> None:
        features = attempt.features
        subject = MODEL if isinstance(features, ReplyFeatures) else features.tool or MODEL
        share = self._shares.setdefault(subject, _Share(attempt))
        share.latest = attempt
        share.weight += attempt.change
        share.attempts += 1
        for name, value in attempt.terms.items():
            share.by_term[name] = share.by_term.get(name, 0) + value
        # Text is kept only once a finding is near.
        if self._level.value >= observation.settings.repetition.warn_after / 3:
            share.excerpts = excerpts(observation.step) or share.excerpts
        if len(self._shares) > _TOOLS_NAMED:
            del self._shares[min(self._shares, key=lambda name: self._shares[name].weight)]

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
        # A dear run is warned of sooner. It is not paged for sooner: that takes a cost finding of its own.
        level = self._level.value * scale_for(observation.cost, observation.median)
        if level + 1e-9 < settings.warn_after and self._evidence is None:
            return
        # One member speaks for a cycle, the same one whichever came last: a failing one if there is any.
        most = max(share.weight for share in self._shares.values())
        members = sorted(name for name, share in self._shares.items() if share.weight >= most / 3)
        subject = min(members, key=lambda name: (not self._shares[name].latest.failed, name == MODEL))
        share = self._shares[subject]
        kind, times, words = describe(share.by_term, share.latest.features, share.attempts)
        sentence = f"{subject} {words}"
        if others := [name for name in members if name not in (subject, MODEL)]:
            sentence += f", in a cycle with {' and '.join(others)}"
        if self._carried:
            sentence += ", counting earlier runs of its conversation"
        self._evidence = Evidence(
            kind=kind,
            subject=subject,
            sentence=sentence,
            prolonged=max(self._level.value, self._level.duration) + 1e-9 >= settings.critical,
            since_step=self._since[0] + 1,
            since_tokens=self._since[1],
            facts={"repeats": times, "level": round(self._level.value, 2), "tools": members},
            content=share.excerpts,
        )
