global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [spinwatch.rules.yml]
alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
scrape_configs:
  # Each receiver by its own address, never through nginx.
  - job_name: spinwatch
    # Keeps Spinwatch's `service` label if service discovery adds one too.
    honor_labels: true
    authorization:
      credentials_file: /run/secrets/server_token
    static_configs:
      - targets: ["receiver-1:9464", "receiver-2:9464"]
