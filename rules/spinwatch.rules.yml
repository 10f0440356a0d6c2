# Prometheus rules for Spinwatch. A `page` wakes someone; a `ticket` waits for working hours.
groups:
  # Records share a group with the alerts that read them, so that they are evaluated first.
  - name: spinwatch.runs
    rules:
      - record: job_task_type:spinwatch_tokens:increase15m
        expr: sum by (job, task_type) (increase(spinwatch_tokens_total[15m]))
      - record: job_task_type:spinwatch_wasted_tokens:increase15m
        expr: sum by (job, task_type) (increase(spinwatch_wasted_tokens_total[15m]))
      - record: job_task_type:spinwatch_runs:increase1h
        expr: sum by (job, task_type) (increase(spinwatch_runs_total[1h]))
      - record: job_task_type:spinwatch_runs_flagged:increase1h
        expr: sum by (job, task_type) (increase(spinwatch_runs_flagged_total[1h]))
      # A counter that is first scraped at 1 never shows an increase, so single findings alert by their time.
      # max_over_time keeps that time when the process restarts or exits.
      - record: job_task_type_signal:spinwatch_last_finding_timestamp_seconds:max1h
        expr: max by (job, task_type, signal) (max_over_time(spinwatch_last_finding_timestamp_seconds[1h]))

      - alert: SpinwatchRunawayRun
        # The floor is about a dollar's worth of a large model's input: below it, a loop that is over can wait.
        expr: |
          max by (job, instance, task_type) (
            spinwatch_critical_run_wasted_tokens >= 250000
            or spinwatch_critical_run_wasted_tokens and spinwatch_critical_run_duration_seconds >= 120
          )
        labels:
          severity: page
        annotations:
          summary: A run of {{ $labels.task_type }} is stuck.
          description: >-
            A critical run on {{ $labels.instance }} has spent {{ $value | humanize }} tokens without progress.
            Its trace id and evidence are at http://{{ $labels.instance }}/runs.
          runbook_url: docs/runbooks.md#spinwatchrunawayrun
          dashboard_url: http://localhost:3000/d/spinwatch-task?var-task_type={{ $labels.task_type | urlquery }}

      - alert: SpinwatchTokenBurn
        # Many small loops, each too cheap to page. One expensive run is SpinwatchRunawayRun's business.
        expr: |
          sum by (job) (job_task_type:spinwatch_wasted_tokens:increase15m)
            / sum by (job) (job_task_type:spinwatch_tokens:increase15m) > 0.25
          and sum by (job) (job_task_type:spinwatch_wasted_tokens:increase15m) > 1000000
          and (
            sum by (job) (job_task_type:spinwatch_runs_flagged:increase1h) >= 3
            or sum by (job) (spinwatch_runs_looping) >= 3
          )
        for: 5m
        labels:
          severity: page
        annotations:
          summary: The agents of {{ $labels.job }} are burning tokens without progress.
          description: "{{ $value | humanizePercentage }} of the tokens of the last 15 minutes, and over a million, made no progress."
          runbook_url: docs/runbooks.md#spinwatchtokenburn
          dashboard_url: http://localhost:3000/d/spinwatch-fleet?var-job={{ $labels.job | urlquery }}

      - alert: SpinwatchLoopSeen
        expr: time() - job_task_type_signal:spinwatch_last_finding_timestamp_seconds:max1h{signal="repetition"} < 3600
        labels:
          severity: ticket
        annotations:
          summary: A run of {{ $labels.task_type }} looped.
          description: It repeated steps with nothing changing, {{ $value | humanizeDuration }} ago. It may be over.
          runbook_url: docs/runbooks.md#spinwatchloopseen
          dashboard_url: http://localhost:3000/d/spinwatch-task?var-task_type={{ $labels.task_type | urlquery }}

      - alert: SpinwatchCostOutlier
        expr: time() - job_task_type_signal:spinwatch_last_finding_timestamp_seconds:max1h{signal="cost"} < 3600
        labels:
          severity: ticket
        annotations:
          summary: A run of {{ $labels.task_type }} cost far more than usual.
          description: It passed the multiple of the median, or the cap, {{ $value | humanizeDuration }} ago.
          runbook_url: docs/runbooks.md#spinwatchcostoutlier
          dashboard_url: http://localhost:3000/d/spinwatch-task?var-task_type={{ $labels.task_type | urlquery }}

      - alert: SpinwatchVerifierStalled
        expr: time() - job_task_type_signal:spinwatch_last_finding_timestamp_seconds:max1h{signal="verifier"} < 3600
        labels:
          severity: ticket
        annotations:
          summary: A run of {{ $labels.task_type }} revised without getting better.
          description: Its scores had stalled {{ $value | humanizeDuration }} ago.
          runbook_url: docs/runbooks.md#spinwatchverifierstalled
          dashboard_url: http://localhost:3000/d/spinwatch-task?var-task_type={{ $labels.task_type | urlquery }}

      - alert: SpinwatchLoopRateRising
        # With no history, the floor of 5% decides alone.
        expr: |
          job_task_type:spinwatch_runs_flagged:increase1h / (job_task_type:spinwatch_runs:increase1h > 0) > 0.05
          and job_task_type:spinwatch_runs_flagged:increase1h >= 5
          unless job_task_type:spinwatch_runs_flagged:increase1h / job_task_type:spinwatch_runs:increase1h
            <= 2 * sum_over_time(job_task_type:spinwatch_runs_flagged:increase1h[1d] offset 1h)
              / sum_over_time(job_task_type:spinwatch_runs:increase1h[1d] offset 1h)
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: More runs of {{ $labels.task_type }} are getting stuck.
          description: "{{ $value | humanizePercentage }} of the last hour's runs were flagged, over twice the share of the day before."
          runbook_url: docs/runbooks.md#spinwatchloopraterising
          dashboard_url: http://localhost:3000/d/spinwatch-task?var-task_type={{ $labels.task_type | urlquery }}

      - alert: SpinwatchFailuresUnconfirmed
        expr: sum by (job, task_type) (increase(spinwatch_unconfirmed_failures_total[6h])) >= 10
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: Nobody independent evaluates the failures of {{ $labels.task_type }}.
          description: About {{ $value | printf "%.0f" }} runs in six hours looked failed and could not enter reflection.
          runbook_url: docs/runbooks.md#spinwatchfailuresunconfirmed
          dashboard_url: http://localhost:3000/d/spinwatch-task?var-task_type={{ $labels.task_type | urlquery }}

  - name: spinwatch.health
    rules:
      - alert: SpinwatchBlind
        expr: |
          sum by (job, reason) (increase(spinwatch_blind_spots_total{reason!="sampled"}[15m]))
            / on (job) group_left () (sum by (job) (increase(spinwatch_steps_total[15m])) >= 20) > 0.25
          or max by (job, reason) (spinwatch_blind_spots_total{reason="sampled"}) > 0
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: Spinwatch cannot see enough of {{ $labels.job }}.
          description: Loops may go unnoticed, because of {{ $labels.reason }}.
          runbook_url: docs/runbooks.md#spinwatchblind
          dashboard_url: http://localhost:3000/d/spinwatch-health?var-job={{ $labels.job | urlquery }}

      # In the next two, the last term catches what was lost before a young process's first scrape.
      - alert: SpinwatchDropping
        expr: |
          group by (job) (
            increase(spinwatch_dropped_total[15m]) > 0
            or increase(spinwatch_evictions_total[15m]) > 0
            or increase(spinwatch_receiver_requests_total{outcome="busy"}[15m]) > 100
            or (spinwatch_dropped_total > 0 or spinwatch_evictions_total > 0)
              and on (job, instance) time() - spinwatch_start_time_seconds < 900
          )
        labels:
          severity: ticket
        annotations:
          summary: Spinwatch is losing data in {{ $labels.job }}.
          description: It reached a limit, and let spans, runs or baselines go, or turned senders away.
          runbook_url: docs/runbooks.md#spinwatchdropping
          dashboard_url: http://localhost:3000/d/spinwatch-health?var-job={{ $labels.job | urlquery }}

      - alert: SpinwatchFailing
        expr: |
          group by (job) (
            increase(spinwatch_errors_total[15m]) > 0
            or increase(spinwatch_export_failures_total[15m]) > 0
            or (spinwatch_errors_total > 0 or spinwatch_export_failures_total > 0)
              and on (job, instance) time() - spinwatch_start_time_seconds < 900
          )
        labels:
          severity: ticket
        annotations:
          summary: A part of Spinwatch is failing in {{ $labels.job }}.
          description: It could not read a span, store its state or deliver an event.
          runbook_url: docs/runbooks.md#spinwatchfailing
          dashboard_url: http://localhost:3000/d/spinwatch-health?var-job={{ $labels.job | urlquery }}

      - alert: SpinwatchGone
        # A job with no detector left, or a target that had one and is down. An instance that was scaled away is neither.
        expr: |
          group by (job) (max_over_time(spinwatch_build_info[1d])) unless group by (job) (spinwatch_build_info)
          or group by (job) (up == 0 and on (job, instance) max_over_time(spinwatch_build_info[1d]))
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: A Spinwatch detector of {{ $labels.job }} is gone.
          description: Its metrics have been missing for ten minutes, so its loops raise no alert.
          runbook_url: docs/runbooks.md#spinwatchgone
          dashboard_url: http://localhost:3000/d/spinwatch-health?var-job={{ $labels.job | urlquery }}
