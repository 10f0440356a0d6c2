"""The limits that keep state bounded."""

from __future__ import annotations

from spinwatch.settings.values import Count, Positive, Section


class Limits(Section, frozen=True):
    """The bounds on time and memory."""

    max_runs: Count = 10_000
    # Open agents of one run, each with a memory of its own.
    max_agents: Count = 512
    # Finished runs kept for late verdicts, and for how long.
    max_ended_runs: Count = 5_000
    late_seconds: Positive = 3_600.0
    # Longer than a slow tool call or a long model reply.
    idle_seconds: Positive = 900.0
    # The spans that wait for the worker, in number and in bytes.
    queue_size: Count = 16_384
    queue_bytes: Count = 134_217_728
    # A task type adds about fifty series to a scrape, for each service that has it.
    max_task_types: Count = 100
    max_baselines: Count = 2_000
    # Past this the oldest events go, except those that a record or the webhook still needs.
    max_journal_events: Count = 100_000
