# Alertmanager routing for Spinwatch's alerts. Put your own pager and ticket queue in the receivers.
route:
  receiver: tickets
  group_by: [alertname, job, task_type]
  group_wait: 5m
  group_interval: 1h
  repeat_interval: 24h
  routes:
    - matchers: ['severity="page"']
      receiver: pager
      group_wait: 10s
      group_interval: 1m
      repeat_interval: 1h

inhibit_rules:
  # A fleet-wide burn is one page, not one more for each task type.
  - source_matchers: ['alertname="SpinwatchTokenBurn"']
    target_matchers: ['alertname=~"SpinwatchRunawayRun|SpinwatchLoopRateRising"']
    equal: [job]
  # While a task type is paging, its tickets wait.
  - source_matchers: ['alertname="SpinwatchRunawayRun"']
    target_matchers: ['alertname=~"SpinwatchLoopSeen|SpinwatchCostOutlier|SpinwatchVerifierStalled"']
    equal: [job, task_type]

receivers:
  - name: pager
    webhook_configs:
      - url: http://127.0.0.1:5001/page
  - name: tickets
    webhook_configs:
      - url: http://127.0.0.1:5001/ticket
