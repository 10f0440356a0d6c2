"""What the scripted model does in each of the demo's runs."""

from __future__ import annotations

from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

from opentelemetry.trace import TracerProvider, get_current_span

from spinwatch.demo.agent import MODEL, run
from spinwatch.demo.tools import ARTICLES, Project, Shop
from spinwatch.guard.guard import Guard
from spinwatch.guard.handoff import Handoff
from spinwatch.model.spans import trace_hex
from spinwatch.sdk.evaluation import record_evaluation

_NEW_NAME = "Please put our new company name on last month's invoice."
_REWORDINGS = (
    "change the company name on an invoice",
    "edit invoice company name",
    "how to correct the company name on my invoice",
    "invoice shows the wrong company name",
    "reissue an invoice with a new company name",
    "update company name on past invoice",
)
# Each is really new, so that only the scores can tell whether the revising gets anywhere.
_DRAFTS = (
    "Exports are now twice as fast. Update today.",
    "That long wait for your spreadsheet? We cut it in half.",
    "Version 4.2 streams rows while it reads them, so large downloads start at once.",
    "Good news for finance teams: month-end reports arrive before the coffee does.",
    "We rebuilt how files leave the app. A million lines took ten minutes, and now take five.",
    "Less time watching a progress bar, more time with your data.",
    "Faster CSV and Excel output is live on every plan, with nothing to configure.",
    "You told us that saving big tables was slow. This release answers you.",
    "Performance: the writer no longer holds a whole result in memory.",
    "Click Download, and see for yourself what has changed.",
    "Scheduled jobs finish sooner too, since they share the new engine.",
    "In short: same button, same columns, double the speed.",
)


class Scenarios:
    """The demo's scripted runs, healthy and stuck."""

    def __init__(self, provider: TracerProvider, folder: Path) -> None:
        self._provider = provider
        self._tracer = provider.get_tracer("spinwatch.demo")
        self._shop = Shop()
        self._project = Project(folder)

    def in_order(self) -> list[tuple[str, Callable[[], object]]]:
        return [
            ("Healthy: 24 ordinary support questions, which also teach the median cost", lambda: self.ordinary(24)),
            ("Healthy: ten near-identical calls, each for a new page", lambda: self._audit(10, "order-export")),
            (
                "Healthy: a draft whose scores zig-zag up to a pass",
                lambda: self._revise(0.55, 0.7, 0.66, 0.8, 0.77, 0.93),
            ),
            ("Repetition: reworded searches that find the same article", self._give_up_late),
            ("Guard: the same loop, with a model that is scripted to heed a nudge", self._recover),
            ("Cost: one support question that reads the whole order table", lambda: self._audit(32, "support")),
            (
                "Verifier: twelve drafts between 0.78 and 0.84, under a pass mark of 0.9",
                lambda: self._revise(0.8, 0.84, 0.79, 0.83, 0.78, 0.82, 0.8, 0.84, 0.79, 0.83, 0.81, 0.78),
            ),
            ("Gate: a fix that fails the project's own tests, which really run", self._tested_fix),
            ("Gate: a fix that only the agent's own model calls a failure", self._self_graded_fix),
        ]

    def ordinary(self, runs: int) -> None:
        for number, title in zip(range(runs), cycle(ARTICLES)):
            with run(self._tracer, "support", f"I need help with {title.lower()}.") as agent:
                agent.use(self._shop.search_help, query=title)
                for page in range(1, 4 + number % 4):
                    agent.use(self._shop.list_orders, page=page)
                agent.say(ARTICLES[title])

    def runaway(
        self, guard: Guard, conversation: str, *, on_start: Callable[[str], None], between_steps: Callable[[], None]
    ) -> Handoff | None:
        """A run that never gives up. It ends only when its guard says so. `on_start` is given its trace id."""
        with run(self._tracer, "support", _NEW_NAME, conversation) as agent, guard:
            queries = cycle(_REWORDINGS)
            # A run has a page from its first step on.
            agent.use(self._shop.search_help, query=next(queries))
            guard.check()
            on_start(trace_hex(get_current_span().get_span_context().trace_id))
            while not (ruling := guard.check()).stop:
                agent.use(self._shop.search_help, query=next(queries))
                between_steps()
            return ruling.handoff

    def _give_up_late(self) -> None:
        with run(self._tracer, "support", _NEW_NAME) as agent:
            for query in islice(cycle(_REWORDINGS), 16):
                agent.use(self._shop.search_help, query=query)

    def _recover(self) -> None:
        with run(self._tracer, "support", _NEW_NAME) as agent, Guard(tracer_provider=self._provider) as guard:
            for query in cycle(_REWORDINGS):
                ruling = guard.check()
                if ruling.rung is not None:
                    break
                agent.use(self._shop.search_help, query=query)
            agent.hear(ruling.warning or ruling.explanation)
            agent.use(self._shop.open_ticket, summary="Reissue last month's invoice under the new company name")
            agent.say("The help centre does not cover this, so I have asked our billing team to reissue the invoice.")

    def _audit(self, pages: int, name: str) -> None:
        with run(self._tracer, name, "Which orders had a teapot?") as agent:
            found = sum(agent.use(self._shop.list_orders, page=page + 1).count("teapot") for page in range(pages))
            agent.say(f"{found} orders had a teapot.")

    def _revise(self, *scores: float) -> None:
        with run(self._tracer, "release-notes", "Write the release note.") as agent:
            for score, draft in zip(scores, _DRAFTS, strict=False):
                agent.say(draft)
                record_evaluation(
                    "clarity", score=score, pass_mark=0.9, evaluator_type="llm_judge", evaluator_model=MODEL
                )

    def _tested_fix(self) -> None:
        with run(self._tracer, "bug-fix", "Make with_discount take a percentage off.") as agent:
            agent.use(
                self._project.write_code, source="def with_discount(price, percent):\n    return price - percent\n"
            )
            agent.say("Done: with_discount now applies the discount.")
            report = self._project.run_tests()
            record_evaluation(
                "unit_tests",
                passed=report.endswith("OK"),
                explanation=report,
                evaluator_type="deterministic",
                authored_by_agent=False,
            )

    def _self_graded_fix(self) -> None:
        with run(self._tracer, "bug-fix", "Round discounted prices to cents.") as agent:
            source = "def with_discount(price, percent):\n    return round(price * (1 - percent / 100), 2)\n"
            agent.use(self._project.write_code, source=source)
            agent.say("I doubt that this rounds correctly.")
            record_evaluation("self_review", passed=False, evaluator_type="llm_judge", evaluator_model=MODEL)
