# promtool test rules rules/spinwatch.test.yml
# Each alert is checked just before it fires and as it fires. Annotations are checked against a real Prometheus.
rule_files: [spinwatch.rules.yml]
evaluation_interval: 1m

tests:
  - name: a critical run pages once it has gone on for two minutes, on its own instance only
    interval: 1m
    input_series:
      - series: spinwatch_critical_run_duration_seconds{job="agents",instance="a",task_type="support"}
        values: 0 60 119 120 0
      - series: spinwatch_critical_run_wasted_tokens{job="agents",instance="a",task_type="support"}
        values: 0 0 0 0 0
      - series: spinwatch_critical_run_duration_seconds{job="agents",instance="b",task_type="support"}
        values: 90+0x4
      - series: spinwatch_critical_run_wasted_tokens{job="agents",instance="b",task_type="support"}
        values: 200000+0x4
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchRunawayRun",alertstate="firing"}
        eval_time: 2m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchRunawayRun",alertstate="firing"}
        eval_time: 3m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchRunawayRun",alertstate="firing",job="agents",severity="page",task_type="support",instance="a"}
            value: 1
      - expr: ALERTS{alertname="SpinwatchRunawayRun",alertstate="firing"}
        eval_time: 4m
        exp_samples: []

  - name: a critical run pages once its waste reaches the floor
    interval: 1m
    input_series:
      - series: spinwatch_critical_run_wasted_tokens{job="agents",instance="a",task_type="support"}
        values: 0 249999 250000
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchRunawayRun",alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchRunawayRun",alertstate="firing"}
        eval_time: 2m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchRunawayRun",alertstate="firing",job="agents",severity="page",task_type="support",instance="a"}
            value: 1

  - name: a burn across instances pages after five minutes
    interval: 1m
    input_series:
      - series: spinwatch_tokens_total{job="agents",instance="a",task_type="support"}
        values: 0+300000x30
      - series: spinwatch_wasted_tokens_total{job="agents",instance="a",task_type="support"}
        values: 0+110000x30
      - series: spinwatch_runs_looping{job="agents",instance="a",severity="warning",task_type="support"}
        values: 2+0x30
      - series: spinwatch_tokens_total{job="agents",instance="b",task_type="support"}
        values: 0+300000x30
      - series: spinwatch_wasted_tokens_total{job="agents",instance="b",task_type="support"}
        values: 0+110000x30
      - series: spinwatch_runs_looping{job="agents",instance="b",severity="warning",task_type="support"}
        values: 2+0x30
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchTokenBurn",alertstate="firing"}
        eval_time: 9m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchTokenBurn",alertstate="firing"}
        eval_time: 10m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchTokenBurn",alertstate="firing",job="agents",severity="page"}
            value: 1

  - name: a small share of a large fleet does not page
    interval: 1m
    input_series:
      - series: spinwatch_tokens_total{job="agents",instance="a",task_type="support"}
        values: 0+300000x30
      - series: spinwatch_wasted_tokens_total{job="agents",instance="a",task_type="support"}
        values: 0+60000x30
      - series: spinwatch_runs_looping{job="agents",instance="a",severity="warning",task_type="support"}
        values: 2+0x30
      - series: spinwatch_tokens_total{job="agents",instance="b",task_type="support"}
        values: 0+300000x30
      - series: spinwatch_wasted_tokens_total{job="agents",instance="b",task_type="support"}
        values: 0+60000x30
      - series: spinwatch_runs_looping{job="agents",instance="b",severity="warning",task_type="support"}
        values: 2+0x30
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchTokenBurn",alertstate="firing"}
        eval_time: 30m
        exp_samples: []

  - name: two expensive runs are not a fleet-wide burn
    interval: 1m
    input_series:
      - series: spinwatch_tokens_total{job="agents",instance="a",task_type="support"}
        values: 0+300000x30
      - series: spinwatch_wasted_tokens_total{job="agents",instance="a",task_type="support"}
        values: 0+110000x30
      - series: spinwatch_runs_looping{job="agents",instance="a",severity="warning",task_type="support"}
        values: 1+0x30
      - series: spinwatch_tokens_total{job="agents",instance="b",task_type="support"}
        values: 0+300000x30
      - series: spinwatch_wasted_tokens_total{job="agents",instance="b",task_type="support"}
        values: 0+110000x30
      - series: spinwatch_runs_looping{job="agents",instance="b",severity="warning",task_type="support"}
        values: 1+0x30
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchTokenBurn",alertstate="firing"}
        eval_time: 30m
        exp_samples: []

  - name: the first repetition finding of a fresh process leaves a ticket for an hour, though the process exits
    interval: 1m
    input_series:
      - series: spinwatch_last_finding_timestamp_seconds{job="agents",instance="a",signal="repetition",severity="warning",task_type="support"}
        values: _ _ 100 stale
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchLoopSeen",alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchLoopSeen",alertstate="firing"}
        eval_time: 2m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchLoopSeen",alertstate="firing",job="agents",severity="ticket",task_type="support",signal="repetition"}
            value: 1
      - expr: ALERTS{alertname="SpinwatchLoopSeen",alertstate="firing"}
        eval_time: 61m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchLoopSeen",alertstate="firing",job="agents",severity="ticket",task_type="support",signal="repetition"}
            value: 1
      - expr: ALERTS{alertname="SpinwatchLoopSeen",alertstate="firing"}
        eval_time: 62m
        exp_samples: []

  - name: the first cost finding of a fresh process leaves a ticket for an hour, though the process exits
    interval: 1m
    input_series:
      - series: spinwatch_last_finding_timestamp_seconds{job="agents",instance="a",signal="cost",severity="warning",task_type="support"}
        values: _ _ 100 stale
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchCostOutlier",alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchCostOutlier",alertstate="firing"}
        eval_time: 2m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchCostOutlier",alertstate="firing",job="agents",severity="ticket",task_type="support",signal="cost"}
            value: 1
      - expr: ALERTS{alertname="SpinwatchCostOutlier",alertstate="firing"}
        eval_time: 61m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchCostOutlier",alertstate="firing",job="agents",severity="ticket",task_type="support",signal="cost"}
            value: 1
      - expr: ALERTS{alertname="SpinwatchCostOutlier",alertstate="firing"}
        eval_time: 62m
        exp_samples: []

  - name: the first verifier finding of a fresh process leaves a ticket for an hour, though the process exits
    interval: 1m
    input_series:
      - series: spinwatch_last_finding_timestamp_seconds{job="agents",instance="a",signal="verifier",severity="warning",task_type="support"}
        values: _ _ 100 stale
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchVerifierStalled",alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchVerifierStalled",alertstate="firing"}
        eval_time: 2m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchVerifierStalled",alertstate="firing",job="agents",severity="ticket",task_type="support",signal="verifier"}
            value: 1
      - expr: ALERTS{alertname="SpinwatchVerifierStalled",alertstate="firing"}
        eval_time: 61m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchVerifierStalled",alertstate="firing",job="agents",severity="ticket",task_type="support",signal="verifier"}
            value: 1
      - expr: ALERTS{alertname="SpinwatchVerifierStalled",alertstate="firing"}
        eval_time: 62m
        exp_samples: []

  - name: a rising share of flagged runs leaves a ticket
    interval: 1m
    input_series:
      - series: spinwatch_runs_total{job="agents",instance="a",task_type="support"}
        values: 0+10x240
      - series: spinwatch_runs_flagged_total{job="agents",instance="a",task_type="support"}
        values: 0+0x180 4+4x59
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchLoopRateRising",alertstate="firing"}
        eval_time: 202m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchLoopRateRising",alertstate="firing"}
        eval_time: 203m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchLoopRateRising",alertstate="firing",job="agents",severity="ticket",task_type="support"}
            value: 1

  - name: a share that was always high is not rising
    interval: 1m
    input_series:
      - series: spinwatch_runs_total{job="agents",instance="a",task_type="support"}
        values: 0+10x240
      - series: spinwatch_runs_flagged_total{job="agents",instance="a",task_type="support"}
        values: 0+1x240
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchLoopRateRising",alertstate="firing"}
        eval_time: 240m
        exp_samples: []

  - name: ten unconfirmed failures leave a ticket
    interval: 1m
    input_series:
      - series: spinwatch_unconfirmed_failures_total{job="agents",instance="a",task_type="support"}
        values: 0+1x30
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchFailuresUnconfirmed",alertstate="firing"}
        eval_time: 24m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchFailuresUnconfirmed",alertstate="firing"}
        eval_time: 25m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchFailuresUnconfirmed",alertstate="firing",job="agents",severity="ticket",task_type="support"}
            value: 1

  - name: steps without content leave a ticket
    interval: 1m
    input_series:
      - series: spinwatch_steps_total{job="agents",instance="a",kind="tool",task_type="support"}
        values: 0+20x30
      - series: spinwatch_blind_spots_total{job="agents",instance="a",reason="no_content"}
        values: 0+10x30
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchBlind",alertstate="firing"}
        eval_time: 15m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchBlind",alertstate="firing"}
        eval_time: 16m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchBlind",alertstate="firing",job="agents",severity="ticket",reason="no_content"}
            value: 1

  - name: a sampler that drops spans leaves a ticket
    interval: 1m
    input_series:
      - series: spinwatch_blind_spots_total{job="agents",instance="a",reason="sampled"}
        values: 1+0x20
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchBlind",alertstate="firing"}
        eval_time: 14m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchBlind",alertstate="firing"}
        eval_time: 15m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchBlind",alertstate="firing",job="agents",severity="ticket",reason="sampled"}
            value: 1

  - name: a rise in spinwatch_dropped_total leaves a ticket
    interval: 1m
    input_series:
      - series: spinwatch_dropped_total{job="agents",instance="a",reason="queue_full"}
        values: 0+0x20 1+0x20
      - series: spinwatch_start_time_seconds{job="agents",instance="a"}
        values: 0+0x41
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchDropping",alertstate="firing"}
        eval_time: 20m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchDropping",alertstate="firing"}
        eval_time: 21m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchDropping",alertstate="firing",job="agents",severity="ticket"}
            value: 1
      - expr: ALERTS{alertname="SpinwatchDropping",alertstate="firing"}
        eval_time: 40m
        exp_samples: []

  - name: spinwatch_dropped_total counts even if it rose before the first scrape
    interval: 1m
    input_series:
      - series: spinwatch_dropped_total{job="agents",instance="a",reason="queue_full"}
        values: _ 3+0x20
      - series: spinwatch_start_time_seconds{job="agents",instance="a"}
        values: _ 30+0x20
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchDropping",alertstate="firing"}
        eval_time: 0m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchDropping",alertstate="firing"}
        eval_time: 1m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchDropping",alertstate="firing",job="agents",severity="ticket"}
            value: 1
      - expr: ALERTS{alertname="SpinwatchDropping",alertstate="firing"}
        eval_time: 16m
        exp_samples: []

  - name: a rise in spinwatch_export_failures_total leaves a ticket
    interval: 1m
    input_series:
      - series: spinwatch_export_failures_total{job="agents",instance="a",exporter="webhook",reason="error"}
        values: 0+0x20 1+0x20
      - series: spinwatch_start_time_seconds{job="agents",instance="a"}
        values: 0+0x41
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchFailing",alertstate="firing"}
        eval_time: 20m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchFailing",alertstate="firing"}
        eval_time: 21m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchFailing",alertstate="firing",job="agents",severity="ticket"}
            value: 1
      - expr: ALERTS{alertname="SpinwatchFailing",alertstate="firing"}
        eval_time: 40m
        exp_samples: []

  - name: spinwatch_export_failures_total counts even if it rose before the first scrape
    interval: 1m
    input_series:
      - series: spinwatch_export_failures_total{job="agents",instance="a",exporter="webhook",reason="error"}
        values: _ 3+0x20
      - series: spinwatch_start_time_seconds{job="agents",instance="a"}
        values: _ 30+0x20
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchFailing",alertstate="firing"}
        eval_time: 0m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchFailing",alertstate="firing"}
        eval_time: 1m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchFailing",alertstate="firing",job="agents",severity="ticket"}
            value: 1
      - expr: ALERTS{alertname="SpinwatchFailing",alertstate="firing"}
        eval_time: 16m
        exp_samples: []

  - name: a job whose detectors are all gone leaves a ticket
    interval: 1m
    input_series:
      - series: spinwatch_build_info{job="agents",instance="a"}
        values: 1 1 stale
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchGone",alertstate="firing"}
        eval_time: 11m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchGone",alertstate="firing"}
        eval_time: 12m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchGone",alertstate="firing",job="agents",severity="ticket"}
            value: 1

  - name: one detector that is down leaves a ticket
    interval: 1m
    input_series:
      - series: spinwatch_build_info{job="agents",instance="a"}
        values: 1 1 stale
      - series: up{job="agents",instance="a"}
        values: 1 1 0+0x20
      - series: spinwatch_build_info{job="agents",instance="b"}
        values: 1+0x22
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchGone",alertstate="firing"}
        eval_time: 11m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchGone",alertstate="firing"}
        eval_time: 12m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchGone",alertstate="firing",job="agents",severity="ticket"}
            value: 1

  - name: an instance that was scaled away raises nothing
    interval: 1m
    input_series:
      - series: spinwatch_build_info{job="agents",instance="a"}
        values: 1 1 stale
      - series: up{job="agents",instance="a"}
        values: 1 1 stale
      - series: spinwatch_build_info{job="agents",instance="b"}
        values: 1+0x30
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 30m
        exp_samples: []

  - name: a restart and a gap in scrapes raise nothing
    interval: 1m
    input_series:
      - series: spinwatch_build_info{job="agents",instance="a"}
        values: 1+0x100 stale _ _ 1+0x30
      - series: up{job="agents",instance="a"}
        values: 1+0x100 0 0 0 1+0x30
      - series: spinwatch_start_time_seconds{job="agents",instance="a"}
        values: 0+0x100 stale _ _ 6200+0x30
      - series: spinwatch_last_finding_timestamp_seconds{job="agents",instance="a",signal="repetition",severity="critical",task_type="support"}
        values: 60+0x100 stale
      - series: spinwatch_runs_total{job="agents",instance="a",task_type="support"}
        values: 0+10x100 stale _ _ 0+10x30
      - series: spinwatch_runs_flagged_total{job="agents",instance="a",task_type="support"}
        values: 7+0x100 stale _ _ 0+0x30
      - series: spinwatch_tokens_total{job="agents",instance="a",task_type="support"}
        values: 0+900000x100 stale _ _ 0+900000x30
      - series: spinwatch_wasted_tokens_total{job="agents",instance="a",task_type="support"}
        values: 5000000+0x100 stale _ _ 0+0x30
      - series: spinwatch_dropped_total{job="agents",instance="a",reason="queue_full"}
        values: 4+0x100 stale _ _ 0+0x30
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 102m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 104m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 105m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 115m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 130m
        exp_samples: []
