# Alertmanager routing for Spinwatch's alerts. Put your own pager and ticket queue in the receivers.
route:
  receiver: tickets
  group_by: [alertname, job, service, task_type]
  group_wait: 5m
  group_interval: 1h
  repeat_interval: 24h
  routes:
    - matchers: ['severity="page"']
      receiver: pager
      # Runs that are stuck in the same way are one notification. Each run that joins them sends it again.
      group_by: [alertname, job, service, fingerprint]
      group_wait: 10s
      group_interval: 1m
      repeat_interval: 1h
      # An alert about a service's runs has its name as `service`. Add a route here and one below for each team.
      routes:
        - matchers: ['service="checkout"']
          receiver: checkout-pager
    - matchers: ['service="checkout"']
      receiver: checkout-tickets

# Nothing inhibits a page about a run, since only its link leads to that run.
inhibit_rules:
  # A burn says all that these would.
  - source_matchers: ['alertname="SpinwatchTokenBurn"']
    target_matchers: ['alertname=~"SpinwatchLoopRateRising|SpinwatchFailuresUnconfirmed"']
    equal: [job, service]
  # The flagged runs of a rising rate are unconfirmed too.
  - source_matchers: ['alertname="SpinwatchLoopRateRising"']
    target_matchers: ['alertname="SpinwatchFailuresUnconfirmed"']
    equal: [job, service, task_type]
  # While a task type is paging, its tickets wait.
  - source_matchers: ['alertname="SpinwatchRunawayRun"']
    target_matchers: ['alertname=~"SpinwatchLoopSeen|SpinwatchCostOutlier|SpinwatchVerifierStalled"']
    equal: [job, service, task_type]

receivers:
  - name: pager
    webhook_configs:
      - url: http://127.0.0.1:5001/page
  - name: tickets
    webhook_configs:
      - url: http://127.0.0.1:5001/ticket
  - name: checkout-pager
    webhook_configs:
      - url: http://127.0.0.1:5001/checkout/page
  - name: checkout-tickets
    webhook_configs:
      - url: http://127.0.0.1:5001/checkout/ticket
