"""Draft, review against a reference document, revise: bounded by a guard. Needs no key, since the writer is a script.

python revise_loop.py
"""

from pathlib import Path

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import spinwatch

trace.set_tracer_provider(TracerProvider())

POLICY = Path(__file__).with_name("returns_policy.md").read_text(encoding="utf-8")
FACTS = dict(line[2:].split(": ") for line in POLICY.splitlines() if line.startswith("- "))
DRAFTS = iter(
    [
        "You have 30 days to return it.",
        "You have 30 days to return it, shipping is free, and we refund the original payment method.",
        "Send it back within 30 days with your order number.",
    ]
)


def write(task: str, feedback: str | None) -> str:
    """Call your model here, with the task and the feedback."""
    return next(DRAFTS)


def review(draft: str) -> str:
    missing = [topic for topic, fact in FACTS.items() if fact not in draft]
    objection = f"The reply leaves out: {', '.join(missing)}." if missing else ""
    spinwatch.record_evaluation(
        "matches_policy",
        score=1 - len(missing) / len(FACTS),
        pass_mark=1,
        explanation=objection,
        evaluator_type="deterministic",
        authored_by_agent=False,
    )
    return objection


task, feedback = "Tell the customer how to return a kettle.", None
with spinwatch.Guard(task, max_rounds=3, task_type="returns-reply") as guard:
    while True:
        draft = write(task, feedback)
        with guard.reviewing():
            objection = review(draft)
        ruling = guard.check(output=draft)
        if ruling.stop:
            break
        feedback = f"{objection} {ruling.warning or ''}"

print(ruling.handoff.to_markdown() if ruling.handoff else draft)
