# promtool test rules rules/spinwatch.test.yml
# Each alert is checked just before it fires and as it fires.
rule_files: [spinwatch.rules.yml]
evaluation_interval: 1m

tests:
  - name: a critical run pages once it has gone on for two minutes, and until its series ends
    interval: 1m
    input_series:
      - series: spinwatch_runaway_duration_seconds{job="agents",instance="a",run="first",service="shop",task_type="support"}
        values: 0 60 119 120 stale
      - series: spinwatch_runaway_wasted_tokens{job="agents",instance="a",run="first",service="shop",task_type="support"}
        values: 0 0 0 0 stale
      - series: spinwatch_runaway_duration_seconds{job="agents",instance="a",run="brief",service="shop",task_type="support"}
        values: 90+0x4
      - series: spinwatch_runaway_wasted_tokens{job="agents",instance="a",run="brief",service="shop",task_type="support"}
        values: 200000+0x4
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchRunawayRun",alertstate="firing"}
        eval_time: 2m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchRunawayRun",alertstate="firing"}
        eval_time: 3m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchRunawayRun",alertstate="firing",job="agents",instance="a",run="first",service="shop",task_type="support",severity="page"}
            value: 1
      - expr: ALERTS{alertname="SpinwatchRunawayRun",alertstate="firing"}
        eval_time: 4m
        exp_samples: []

  - name: a critical run pages once its waste reaches the floor, and a second of its task type pages again
    interval: 1m
    input_series:
      - series: spinwatch_runaway_wasted_tokens{job="agents",instance="a",run="first",service="shop",task_type="support"}
        values: 0 249999 250000 300000
      - series: spinwatch_runaway_wasted_tokens{job="agents",instance="a",run="second",service="shop",task_type="support"}
        values: _ _ 0 250000
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchRunawayRun",alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchRunawayRun",alertstate="firing"}
        eval_time: 2m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchRunawayRun",alertstate="firing",job="agents",instance="a",run="first",service="shop",task_type="support",severity="page"}
            value: 1
      - expr: ALERTS{alertname="SpinwatchRunawayRun",alertstate="firing"}
        eval_time: 3m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchRunawayRun",alertstate="firing",job="agents",instance="a",run="first",service="shop",task_type="support",severity="page"}
            value: 1
          - labels: ALERTS{alertname="SpinwatchRunawayRun",alertstate="firing",job="agents",instance="a",run="second",service="shop",task_type="support",severity="page"}
            value: 1

  - name: a page names its run, its tool, its tokens and any dollars, and links to the run
    interval: 1m
    input_series:
      - series: spinwatch_runaway_wasted_tokens{job="agents",instance="a:9464",run="0af7",service="shop",task_type="support",signal="repetition",subject="search"}
        values: 412000
      - series: spinwatch_runaway_wasted_usd{job="agents",instance="a:9464",run="0af7",service="shop",task_type="support",signal="repetition",subject="search"}
        values: 1.034
      - series: spinwatch_runaway_wasted_tokens{job="agents",instance="b:9464",run="5c1e",service="shop",task_type="support",signal="cost",subject="tokens",view_url="https://spinwatch.example"}
        values: 4400000
      - series: spinwatch_runaway_wasted_usd{job="agents",instance="b:9464",run="5c1e",partial="true"}
        values: 2.5
      - series: spinwatch_runaway_wasted_tokens{job="agents",instance="a:9464",run="77d2",service="shop",task_type="notes",signal="verifier",subject="clarity"}
        values: 250000
      - series: spinwatch_runaway_wasted_tokens{job="agents",instance="a:9464",run="9b30",service="shop",task_type="notes",signal="repetition",subject="the model"}
        values: 250000
    alert_rule_test:
      - alertname: SpinwatchRunawayRun
        eval_time: 0m
        exp_alerts:
          - exp_labels: {job: "agents", instance: "a:9464", run: "0af7", service: "shop", task_type: "support", signal: "repetition", subject: "search", severity: page}
            exp_annotations:
              summary: "A run of support is stuck: repetition of search."
              description: Run 0af7 of shop has spent 412k tokens ($1.03) without progress, and is still going. Stop it at http://a:9464/runs/0af7
              run_url: http://a:9464/runs/0af7
              runbook_url: docs/runbooks.md#spinwatchrunawayrun
              dashboard_url: http://localhost:3000/d/spinwatch-task?var-service=shop&var-task_type=support
          - exp_labels: {job: "agents", instance: "b:9464", run: "5c1e", service: "shop", task_type: "support", signal: "cost", subject: "tokens", view_url: "https://spinwatch.example", severity: page}
            exp_annotations:
              summary: "A run of support is running away: its cost is far above its median or cap."
              description: Run 5c1e of shop has spent 4.4M tokens (at least $2.50) beyond its limit, and is still going. Stop it at https://spinwatch.example/runs/5c1e
              run_url: https://spinwatch.example/runs/5c1e
              runbook_url: docs/runbooks.md#spinwatchrunawayrun
              dashboard_url: http://localhost:3000/d/spinwatch-task?var-service=shop&var-task_type=support
          - exp_labels: {job: "agents", instance: "a:9464", run: "77d2", service: "shop", task_type: "notes", signal: "verifier", subject: "clarity", severity: page}
            exp_annotations:
              summary: "A run of notes is stuck: its verifier, clarity, sees no progress."
              description: Run 77d2 of shop has spent 250k tokens without progress, and is still going. Stop it at http://a:9464/runs/77d2
              run_url: http://a:9464/runs/77d2
              runbook_url: docs/runbooks.md#spinwatchrunawayrun
              dashboard_url: http://localhost:3000/d/spinwatch-task?var-service=shop&var-task_type=notes
          - exp_labels: {job: "agents", instance: "a:9464", run: "9b30", service: "shop", task_type: "notes", signal: "repetition", subject: "the model", severity: page}
            exp_annotations:
              summary: "A run of notes is stuck: repetition by the model."
              description: Run 9b30 of shop has spent 250k tokens without progress, and is still going. Stop it at http://a:9464/runs/9b30
              run_url: http://a:9464/runs/9b30
              runbook_url: docs/runbooks.md#spinwatchrunawayrun
              dashboard_url: http://localhost:3000/d/spinwatch-task?var-service=shop&var-task_type=notes

  - name: a burn across instances pages after five minutes
    interval: 1m
    input_series:
      - series: spinwatch_tokens_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+300000x30
      - series: spinwatch_wasted_tokens_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+110000x30
      - series: spinwatch_runs_looping{job="agents",instance="a",severity="warning",service="shop",task_type="support"}
        values: 2+0x30
      - series: spinwatch_tokens_total{job="agents",instance="b",service="shop",task_type="support"}
        values: 0+300000x30
      - series: spinwatch_wasted_tokens_total{job="agents",instance="b",service="shop",task_type="support"}
        values: 0+110000x30
      - series: spinwatch_runs_looping{job="agents",instance="b",severity="warning",service="shop",task_type="support"}
        values: 2+0x30
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchTokenBurn",alertstate="firing"}
        eval_time: 9m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchTokenBurn",alertstate="firing"}
        eval_time: 10m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchTokenBurn",alertstate="firing",job="agents",service="shop",severity="page"}
            value: 1

  - name: one service's burn pages its team alone, though it is a small share of the job
    interval: 1m
    input_series:
      - series: spinwatch_tokens_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+300000x30
      - series: spinwatch_wasted_tokens_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+110000x30
      - series: spinwatch_runs_looping{job="agents",instance="a",severity="warning",service="shop",task_type="support"}
        values: 3+0x30
      - series: spinwatch_tokens_total{job="agents",instance="a",service="search",task_type="support"}
        values: 0+9000000x30
      - series: spinwatch_wasted_tokens_total{job="agents",instance="a",service="search",task_type="support"}
        values: 0+0x30
      - series: spinwatch_runs_looping{job="agents",instance="a",severity="warning",service="search",task_type="support"}
        values: 3+0x30
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 30m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchTokenBurn",service="shop",severity="page",alertstate="firing",job="agents"}
            value: 1

  - name: a burn that only services together reach pages with no service
    interval: 1m
    input_series:
      - series: spinwatch_tokens_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+100000x30
      - series: spinwatch_wasted_tokens_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+40000x30
      - series: spinwatch_runs_looping{job="agents",instance="a",severity="warning",service="shop",task_type="support"}
        values: 3+0x30
      - series: spinwatch_tokens_total{job="agents",instance="a",service="search",task_type="support"}
        values: 0+100000x30
      - series: spinwatch_wasted_tokens_total{job="agents",instance="a",service="search",task_type="support"}
        values: 0+40000x30
      - series: spinwatch_runs_looping{job="agents",instance="a",severity="warning",service="search",task_type="support"}
        values: 3+0x30
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 30m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchTokenBurn",severity="page",alertstate="firing",job="agents"}
            value: 1

  - name: a small share of a large fleet does not page
    interval: 1m
    input_series:
      - series: spinwatch_tokens_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+300000x30
      - series: spinwatch_wasted_tokens_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+60000x30
      - series: spinwatch_runs_looping{job="agents",instance="a",severity="warning",service="shop",task_type="support"}
        values: 2+0x30
      - series: spinwatch_tokens_total{job="agents",instance="b",service="shop",task_type="support"}
        values: 0+300000x30
      - series: spinwatch_wasted_tokens_total{job="agents",instance="b",service="shop",task_type="support"}
        values: 0+60000x30
      - series: spinwatch_runs_looping{job="agents",instance="b",severity="warning",service="shop",task_type="support"}
        values: 2+0x30
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchTokenBurn",alertstate="firing"}
        eval_time: 30m
        exp_samples: []

  - name: two expensive runs are not a fleet-wide burn
    interval: 1m
    input_series:
      - series: spinwatch_tokens_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+300000x30
      - series: spinwatch_wasted_tokens_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+110000x30
      - series: spinwatch_runs_looping{job="agents",instance="a",severity="warning",service="shop",task_type="support"}
        values: 1+0x30
      - series: spinwatch_tokens_total{job="agents",instance="b",service="shop",task_type="support"}
        values: 0+300000x30
      - series: spinwatch_wasted_tokens_total{job="agents",instance="b",service="shop",task_type="support"}
        values: 0+110000x30
      - series: spinwatch_runs_looping{job="agents",instance="b",severity="warning",service="shop",task_type="support"}
        values: 1+0x30
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchTokenBurn",alertstate="firing"}
        eval_time: 30m
        exp_samples: []

  - name: a critical repetition finding with a new fingerprint leaves a ticket for an hour, though the process exits
    interval: 1m
    input_series:
      - series: spinwatch_fingerprint_timestamp_seconds{job="agents",instance="a",fingerprint="f1",signal="repetition",severity="critical",service="shop",task_type="support"}
        values: _ _ 100 stale
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchLoopSeen",alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchLoopSeen",alertstate="firing"}
        eval_time: 2m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchLoopSeen",alertstate="firing",job="agents",severity="ticket",service="shop",task_type="support",signal="repetition",fingerprint="f1"}
            value: 1
      - expr: ALERTS{alertname="SpinwatchLoopSeen",alertstate="firing"}
        eval_time: 61m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchLoopSeen",alertstate="firing",job="agents",severity="ticket",service="shop",task_type="support",signal="repetition",fingerprint="f1"}
            value: 1
      - expr: ALERTS{alertname="SpinwatchLoopSeen",alertstate="firing"}
        eval_time: 62m
        exp_samples: []

  - name: a critical cost finding with a new fingerprint leaves a ticket for an hour, though the process exits
    interval: 1m
    input_series:
      - series: spinwatch_fingerprint_timestamp_seconds{job="agents",instance="a",fingerprint="f1",signal="cost",severity="critical",service="shop",task_type="support"}
        values: _ _ 100 stale
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchCostOutlier",alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchCostOutlier",alertstate="firing"}
        eval_time: 2m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchCostOutlier",alertstate="firing",job="agents",severity="ticket",service="shop",task_type="support",signal="cost",fingerprint="f1"}
            value: 1
      - expr: ALERTS{alertname="SpinwatchCostOutlier",alertstate="firing"}
        eval_time: 61m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchCostOutlier",alertstate="firing",job="agents",severity="ticket",service="shop",task_type="support",signal="cost",fingerprint="f1"}
            value: 1
      - expr: ALERTS{alertname="SpinwatchCostOutlier",alertstate="firing"}
        eval_time: 62m
        exp_samples: []

  - name: a critical verifier finding with a new fingerprint leaves a ticket for an hour, though the process exits
    interval: 1m
    input_series:
      - series: spinwatch_fingerprint_timestamp_seconds{job="agents",instance="a",fingerprint="f1",signal="verifier",severity="critical",service="shop",task_type="support"}
        values: _ _ 100 stale
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchVerifierStalled",alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchVerifierStalled",alertstate="firing"}
        eval_time: 2m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchVerifierStalled",alertstate="firing",job="agents",severity="ticket",service="shop",task_type="support",signal="verifier",fingerprint="f1"}
            value: 1
      - expr: ALERTS{alertname="SpinwatchVerifierStalled",alertstate="firing"}
        eval_time: 61m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchVerifierStalled",alertstate="firing",job="agents",severity="ticket",service="shop",task_type="support",signal="verifier",fingerprint="f1"}
            value: 1
      - expr: ALERTS{alertname="SpinwatchVerifierStalled",alertstate="firing"}
        eval_time: 62m
        exp_samples: []

  - name: a fleet with its usual warnings opens no ticket, on its first day or later, and a new fingerprint opens one
    interval: 1m
    input_series:
      - series: spinwatch_runs_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+10x1700
      - series: spinwatch_runs_flagged_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+0.4x1700
      - series: spinwatch_unconfirmed_failures_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+0.4x1700
      - series: spinwatch_fingerprint_timestamp_seconds{job="agents",instance="a",fingerprint="f1",signal="repetition",severity="warning",service="shop",task_type="support"}
        values: 0+60x1700
      - series: spinwatch_fingerprint_timestamp_seconds{job="agents",instance="a",fingerprint="f2",signal="cost",severity="warning",service="shop",task_type="support"}
        values: 0+60x100 stale
      - series: spinwatch_fingerprint_timestamp_seconds{job="agents",instance="b",fingerprint="f2",signal="cost",severity="warning",service="shop",task_type="support"}
        values: _x1549 93000+60x150
      - series: spinwatch_fingerprint_timestamp_seconds{job="agents",instance="a",fingerprint="f3",signal="repetition",severity="warning",service="shop",task_type="support"}
        values: _x1600 96000+0x60
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 30m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 90m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 600m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 1450m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 1560m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 1599m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchLoopSeen",alertstate="firing"}
        eval_time: 1600m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchLoopSeen",alertstate="firing",job="agents",severity="ticket",service="shop",task_type="support",signal="repetition",fingerprint="f3"}
            value: 1
      - expr: ALERTS{alertstate="firing"}
        eval_time: 1660m
        exp_samples: []

  - name: a known fingerprint leaves a ticket when it first turns critical, and not the second time
    interval: 1m
    input_series:
      - series: spinwatch_fingerprint_timestamp_seconds{job="agents",instance="a",fingerprint="f1",signal="repetition",severity="warning",service="shop",task_type="support"}
        values: 0+60x300
      - series: spinwatch_fingerprint_timestamp_seconds{job="agents",instance="a",fingerprint="f1",signal="repetition",severity="critical",service="shop",task_type="support"}
        values: _x100 6000+0x59 stale _x99 15600+0x30
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchLoopSeen",alertstate="firing"}
        eval_time: 99m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchLoopSeen",alertstate="firing"}
        eval_time: 100m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchLoopSeen",alertstate="firing",job="agents",severity="ticket",service="shop",task_type="support",signal="repetition",fingerprint="f1"}
            value: 1
      - expr: ALERTS{alertname="SpinwatchLoopSeen",alertstate="firing"}
        eval_time: 270m
        exp_samples: []

  - name: a service that joins an old job has a first day of its own
    interval: 1m
    input_series:
      - series: spinwatch_runs_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+10x1610
      - series: spinwatch_runs_total{job="agents",instance="a",service="notes",task_type="support"}
        values: _x1589 0+10x20
      - series: spinwatch_fingerprint_timestamp_seconds{job="agents",instance="a",fingerprint="f1",signal="repetition",severity="warning",service="notes",task_type="support"}
        values: _x1600 96000+0x10
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 1605m
        exp_samples: []

  - name: a fingerprint that was seen before it had a service label is not new
    interval: 1m
    input_series:
      - series: spinwatch_fingerprint_timestamp_seconds{job="agents",instance="a",fingerprint="f1",signal="repetition",severity="critical",task_type="support"}
        values: 0+0x30 stale
      - series: spinwatch_fingerprint_timestamp_seconds{job="agents",instance="a",fingerprint="f1",signal="repetition",severity="critical",service="shop",task_type="support"}
        values: _x200 12000+0x10
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 205m
        exp_samples: []

  - name: a share of flagged runs above the task type's own leaves a ticket
    interval: 1m
    input_series:
      - series: spinwatch_runs_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+10x240
      - series: spinwatch_runs_flagged_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+0.2x180 38+2x59
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchLoopRateRising",alertstate="firing"}
        eval_time: 204m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchLoopRateRising",alertstate="firing"}
        eval_time: 205m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchLoopRateRising",alertstate="firing",job="agents",severity="ticket",service="shop",task_type="support"}
            value: 1

  - name: a share that was always high is not rising
    interval: 1m
    input_series:
      - series: spinwatch_runs_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+10x240
      - series: spinwatch_runs_flagged_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+2x240
      - series: spinwatch_unconfirmed_failures_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+2x240
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 240m
        exp_samples: []

  - name: six flagged runs in an hour that usually has two are chance
    interval: 1m
    input_series:
      - series: spinwatch_runs_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+1x300
      - series: spinwatch_runs_flagged_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+0.035x240 8.5+0.1x59
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 300m
        exp_samples: []

  - name: a share of unconfirmed failures above the task type's own leaves a ticket
    interval: 1m
    input_series:
      - series: spinwatch_runs_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+10x240
      - series: spinwatch_unconfirmed_failures_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+0.2x180 38+2x59
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchFailuresUnconfirmed",alertstate="firing"}
        eval_time: 204m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchFailuresUnconfirmed",alertstate="firing"}
        eval_time: 205m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchFailuresUnconfirmed",alertstate="firing",job="agents",severity="ticket",service="shop",task_type="support"}
            value: 1

  - name: steps without content leave a ticket
    interval: 1m
    input_series:
      - series: spinwatch_steps_total{job="agents",instance="a",kind="tool",service="shop",task_type="support"}
        values: 0+20x30
      - series: spinwatch_blind_spots_total{job="agents",instance="a",service="shop",reason="no_content"}
        values: 0+10x30
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchBlind",alertstate="firing"}
        eval_time: 15m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchBlind",alertstate="firing"}
        eval_time: 16m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchBlind",alertstate="firing",job="agents",severity="ticket",service="shop",reason="no_content"}
            value: 1

  - name: a blind service leaves a ticket though the job's other services are seen, and so does one with no step that can be read
    interval: 1m
    input_series:
      - series: spinwatch_steps_total{job="agents",instance="a",kind="tool",service="search",task_type="support"}
        values: 0+9000x30
      - series: spinwatch_steps_total{job="agents",instance="a",kind="tool",service="shop",task_type="support"}
        values: 0+20x30
      - series: spinwatch_blind_spots_total{job="agents",instance="a",service="shop",reason="no_content"}
        values: 0+10x30
      - series: spinwatch_steps_total{job="agents",instance="a",kind="tool",service="notes",task_type="notes"}
        values: 0+0x30
      - series: spinwatch_blind_spots_total{job="agents",instance="a",service="notes",reason="unknown_dialect"}
        values: 0+10x30
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 30m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchBlind",service="shop",reason="no_content",severity="ticket",alertstate="firing",job="agents"}
            value: 1
          - labels: ALERTS{alertname="SpinwatchBlind",service="notes",reason="unknown_dialect",severity="ticket",alertstate="firing",job="agents"}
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

  - name: spans with no step among them leave a ticket, until a step comes
    interval: 1m
    input_series:
      - series: spinwatch_blind_spots_total{job="agents",instance="a",reason="no_steps"}
        values: 1+0x20
      - series: spinwatch_steps_total{job="agents",instance="a",kind="tool",service="shop",task_type="support"}
        values: _x18 1 1
    promql_expr_test:
      - expr: ALERTS{alertname="SpinwatchBlind",alertstate="firing"}
        eval_time: 14m
        exp_samples: []
      - expr: ALERTS{alertname="SpinwatchBlind",alertstate="firing"}
        eval_time: 15m
        exp_samples:
          - labels: ALERTS{alertname="SpinwatchBlind",alertstate="firing",job="agents",severity="ticket",reason="no_steps"}
            value: 1
      - expr: ALERTS{alertname="SpinwatchBlind",alertstate="firing"}
        eval_time: 19m
        exp_samples: []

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

  - name: a ticket says when it is the store that fails
    interval: 1m
    input_series:
      - series: spinwatch_export_failures_total{job="fleet",instance="a",exporter="journal",reason="error"}
        values: 0+1x5
      - series: spinwatch_export_failures_total{job="agents",instance="a",exporter="webhook",reason="error"}
        values: 0+1x5
    alert_rule_test:
      - alertname: SpinwatchFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: fleet, severity: ticket}
            exp_annotations:
              summary: A part of Spinwatch is failing in fleet.
              description: Its store is down or slow. Pages go on, and entries wait in memory.
              runbook_url: docs/runbooks.md#spinwatchfailing
              dashboard_url: http://localhost:3000/d/spinwatch-health?var-job=fleet
          - exp_labels: {job: agents, severity: ticket}
            exp_annotations:
              summary: A part of Spinwatch is failing in agents.
              description: It could not read a span, store its state or deliver an event.
              runbook_url: docs/runbooks.md#spinwatchfailing
              dashboard_url: http://localhost:3000/d/spinwatch-health?var-job=agents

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
      - series: spinwatch_fingerprint_timestamp_seconds{job="agents",instance="a",signal="repetition",severity="critical",service="shop",task_type="support"}
        values: 60+0x100 stale
      - series: spinwatch_runs_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+10x100 stale _ _ 0+10x30
      - series: spinwatch_runs_flagged_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 7+0x100 stale _ _ 0+0x30
      - series: spinwatch_tokens_total{job="agents",instance="a",service="shop",task_type="support"}
        values: 0+900000x100 stale _ _ 0+900000x30
      - series: spinwatch_wasted_tokens_total{job="agents",instance="a",service="shop",task_type="support"}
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
