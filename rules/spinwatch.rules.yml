# Prometheus rules for Spinwatch. A `page` wakes someone; a `ticket` waits for working hours.
groups:
  # Records share a group with the alerts that read them, so that they are evaluated first.
  # A task type and a fingerprint are each one service's, so their records carry `service` too.
  - name: spinwatch.runs
    rules:
      - record: job_task_type:spinwatch_tokens:increase15m
        expr: sum by (job, service, task_type) (increase(spinwatch_tokens_total[15m]))
      - record: job_task_type:spinwatch_wasted_tokens:increase15m
        expr: sum by (job, service, task_type) (increase(spinwatch_wasted_tokens_total[15m]))
      - record: job_task_type:spinwatch_runs:increase1h
        expr: sum by (job, service, task_type) (increase(spinwatch_runs_total[1h]))
      - record: job_task_type:spinwatch_runs_flagged:increase1h
        expr: sum by (job, service, task_type) (increase(spinwatch_runs_flagged_total[1h]))
      - record: job_task_type:spinwatch_unconfirmed_failures:increase1h
        expr: sum by (job, service, task_type) (increase(spinwatch_unconfirmed_failures_total[1h]))
      # How many of the last hour's runs would be flagged at the task type's share of the day before. Until a hundred
      # runs or so tell that share, 5% stands in for it.
      - record: job_task_type:spinwatch_runs_flagged:expected1h
        expr: |
          job_task_type:spinwatch_runs:increase1h * (
            sum_over_time(job_task_type:spinwatch_runs_flagged:increase1h[1d:1h] offset 1h)
              / (sum_over_time(job_task_type:spinwatch_runs:increase1h[1d:1h] offset 1h) >= 100)
            or 0.05 + 0 * job_task_type:spinwatch_runs:increase1h
          )
      - record: job_task_type:spinwatch_unconfirmed_failures:expected1h
        expr: |
          job_task_type:spinwatch_runs:increase1h * (
            sum_over_time(job_task_type:spinwatch_unconfirmed_failures:increase1h[1d:1h] offset 1h)
              / (sum_over_time(job_task_type:spinwatch_runs:increase1h[1d:1h] offset 1h) >= 100)
            or 0.05 + 0 * job_task_type:spinwatch_runs:increase1h
          )
      # A counter that is first scraped at 1 never shows an increase, so single findings alert by their time.
      # max_over_time keeps that time when the process restarts or exits.
      - record: job_task_type_signal:spinwatch_last_finding_timestamp_seconds:max1h
        expr: max by (job, service, task_type, signal) (max_over_time(spinwatch_last_finding_timestamp_seconds[1h]))
      - record: job_fingerprint:spinwatch_fingerprint_timestamp_seconds:max1h
        expr: |
          max by (job, service, task_type, signal, subject, fingerprint, severity) (
            max_over_time(spinwatch_fingerprint_timestamp_seconds[1h])
          )
      # The seconds since a finding whose fingerprint no instance had at that severity in the week before.
      # On a service's first day every fingerprint is new, so then only critical ones count.
      - record: job_fingerprint:spinwatch_new_fingerprint:age_seconds
        expr: |
          min without (severity) (
            (
              time() - job_fingerprint:spinwatch_fingerprint_timestamp_seconds:max1h < 3600
              unless on (job, fingerprint, severity)
                max_over_time(job_fingerprint:spinwatch_fingerprint_timestamp_seconds:max1h[7d:10m] offset 1h)
            )
            and (
              job_fingerprint:spinwatch_fingerprint_timestamp_seconds:max1h{severity="critical"}
              or job_fingerprint:spinwatch_fingerprint_timestamp_seconds:max1h
                and on (job, service) max_over_time(job_task_type:spinwatch_runs:increase1h[6d:1h] offset 1d)
            )
          )

      - alert: SpinwatchRunawayRun
        # A run has these series only while it is critical, is still spending, and nobody has marked it.
        # The floor is about a dollar's worth of a large model's input.
        expr: |
          spinwatch_runaway_wasted_tokens >= 250000
          or spinwatch_runaway_wasted_tokens and spinwatch_runaway_duration_seconds >= 120
        labels:
          severity: page
        annotations:
          summary: >-
            A run of {{ $labels.task_type }}
            {{ if eq $labels.signal "cost" }}is running away: its cost is far above its median or cap
            {{- else if eq $labels.signal "verifier" }}is stuck: its verifier, {{ $labels.subject }}, sees no progress
            {{- else if eq $labels.subject "the model" }}is stuck: repetition by the model
            {{- else }}is stuck: {{ $labels.signal }} of {{ $labels.subject }}{{ end }}.
          description: >-
            Run {{ $labels.run }} of {{ $labels.service }} has spent {{ $value | humanize }} tokens
            {{- with printf "spinwatch_runaway_wasted_usd{run=%q}" $labels.run | query }}
            ({{ if . | first | label "partial" }}at least {{ end }}${{ . | first | value | printf "%.2f" }}){{ end }}
            {{ if eq $labels.signal "cost" }}beyond its limit{{ else }}without progress{{ end }}, and is still going.
            Stop it at
            {{ or $labels.view_url (print "http://" $labels.instance) }}/runs/{{ $labels.run }}
          run_url: '{{ or $labels.view_url (print "http://" $labels.instance) }}/runs/{{ $labels.run }}'
          runbook_url: docs/runbooks.md#spinwatchrunawayrun
          dashboard_url: http://localhost:3000/d/spinwatch-task?var-service={{ $labels.service | urlquery }}&var-task_type={{ $labels.task_type | urlquery }}

      - alert: SpinwatchTokenBurn
        # Many small loops, each too cheap to page. One expensive run is SpinwatchRunawayRun's business.
        # The second half is for a burn that is spread over services, none of which reaches the floor by itself.
        expr: |
          (
            sum by (job, service) (job_task_type:spinwatch_wasted_tokens:increase15m)
              / sum by (job, service) (job_task_type:spinwatch_tokens:increase15m) > 0.25
            and sum by (job, service) (job_task_type:spinwatch_wasted_tokens:increase15m) > 1000000
            and (
              sum by (job, service) (job_task_type:spinwatch_runs_flagged:increase1h) >= 3
              or sum by (job, service) (spinwatch_runs_looping) >= 3
            )
          )
          or on (job) (
            sum by (job) (job_task_type:spinwatch_wasted_tokens:increase15m)
              / sum by (job) (job_task_type:spinwatch_tokens:increase15m) > 0.25
            and sum by (job) (job_task_type:spinwatch_wasted_tokens:increase15m) > 1000000
            and (
              sum by (job) (job_task_type:spinwatch_runs_flagged:increase1h) >= 3
              or sum by (job) (spinwatch_runs_looping) >= 3
            )
          )
        for: 5m
        labels:
          severity: page
        annotations:
          summary: The agents of {{ or $labels.service $labels.job }} are burning tokens without progress.
          description: "{{ $value | humanizePercentage }} of the tokens of the last 15 minutes, and over a million, made no progress."
          runbook_url: docs/runbooks.md#spinwatchtokenburn
          dashboard_url: http://localhost:3000/d/spinwatch-fleet?var-job={{ $labels.job | urlquery }}{{ with $labels.service }}&var-service={{ . | urlquery }}{{ end }}

      - alert: SpinwatchLoopSeen
        expr: job_fingerprint:spinwatch_new_fingerprint:age_seconds{signal="repetition"}
        labels:
          severity: ticket
        annotations:
          summary: A run of {{ $labels.task_type }} looped on {{ $labels.subject }}, which is new.
          description: >-
            It repeated steps with nothing changing, {{ $value | humanizeDuration }} ago. No run did so in the week before.
          runbook_url: docs/runbooks.md#spinwatchloopseen
          dashboard_url: http://localhost:3000/d/spinwatch-task?var-service={{ $labels.service | urlquery }}&var-task_type={{ $labels.task_type | urlquery }}

      - alert: SpinwatchCostOutlier
        expr: job_fingerprint:spinwatch_new_fingerprint:age_seconds{signal="cost"}
        labels:
          severity: ticket
        annotations:
          summary: A run of {{ $labels.task_type }} cost far more than usual, which is new.
          description: >-
            It passed the multiple of the median, or the cap, {{ $value | humanizeDuration }} ago. No run did so in the
            week before.
          runbook_url: docs/runbooks.md#spinwatchcostoutlier
          dashboard_url: http://localhost:3000/d/spinwatch-task?var-service={{ $labels.service | urlquery }}&var-task_type={{ $labels.task_type | urlquery }}

      - alert: SpinwatchVerifierStalled
        expr: job_fingerprint:spinwatch_new_fingerprint:age_seconds{signal="verifier"}
        labels:
          severity: ticket
        annotations:
          summary: A run of {{ $labels.task_type }} stalled on {{ $labels.subject }}, which is new.
          description: >-
            It revised without getting better, {{ $value | humanizeDuration }} ago. No run did so in the week before.
          runbook_url: docs/runbooks.md#spinwatchverifierstalled
          dashboard_url: http://localhost:3000/d/spinwatch-task?var-service={{ $labels.service | urlquery }}&var-task_type={{ $labels.task_type | urlquery }}

      # In the next two, a count must be twice the expected one, and five standard deviations above it. Without the
      # second test, chance alone would open tickets for a task type with few runs.
      - alert: SpinwatchLoopRateRising
        expr: |
          job_task_type:spinwatch_runs_flagged:increase1h >= 5
            > 2 * job_task_type:spinwatch_runs_flagged:expected1h
            > job_task_type:spinwatch_runs_flagged:expected1h + 5 * sqrt(job_task_type:spinwatch_runs_flagged:expected1h)
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: More runs of {{ $labels.task_type }} are getting stuck.
          description: About {{ $value | printf "%.0f" }} were flagged in the last hour, over twice the task type's usual share.
          runbook_url: docs/runbooks.md#spinwatchloopraterising
          dashboard_url: http://localhost:3000/d/spinwatch-task?var-service={{ $labels.service | urlquery }}&var-task_type={{ $labels.task_type | urlquery }}

      - alert: SpinwatchFailuresUnconfirmed
        expr: |
          job_task_type:spinwatch_unconfirmed_failures:increase1h >= 10
            > 2 * job_task_type:spinwatch_unconfirmed_failures:expected1h
            > job_task_type:spinwatch_unconfirmed_failures:expected1h
              + 5 * sqrt(job_task_type:spinwatch_unconfirmed_failures:expected1h)
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: Failures of {{ $labels.task_type }} are piling up with no independent verdict.
          description: >-
            About {{ $value | printf "%.0f" }} runs in the last hour looked failed and could not enter reflection, over
            twice the task type's usual share.
          runbook_url: docs/runbooks.md#spinwatchfailuresunconfirmed
          dashboard_url: http://localhost:3000/d/spinwatch-task?var-service={{ $labels.service | urlquery }}&var-task_type={{ $labels.task_type | urlquery }}

  - name: spinwatch.health
    rules:
      - alert: SpinwatchBlind
        # `sampled` and `no_steps` are counted once for a process, and the other reasons once for a step.
        expr: |
          (sum by (job, service, reason) (increase(spinwatch_blind_spots_total{reason!~"sampled|no_steps"}[15m])) > 5)
            / on (job, service) group_left () sum by (job, service) (increase(spinwatch_steps_total[15m])) > 0.25
          or max by (job, reason) (spinwatch_blind_spots_total{reason="sampled"}) > 0
          or max by (job, service, reason) (
            spinwatch_blind_spots_total{reason="no_steps"} > 0 unless on (job, instance) spinwatch_steps_total > 0
          )
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: Spinwatch cannot see enough of {{ or $labels.service $labels.job }}.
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
          description: >-
            {{ if printf "increase(spinwatch_export_failures_total{job=%q,exporter='journal',reason='error'}[15m]) > 0" $labels.job | query -}}
            Its store is down or slow. Pages go on, and entries wait in memory.
            {{- else }}It could not read a span, store its state or deliver an event.{{ end }}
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
