# The demo with its monitoring: docker compose -f deploy/compose.yml up --build
# The live view is at http://localhost:9464, and the demo's log has its token.
# Grafana is at :3000, Prometheus at :9090 and Alertmanager at :9093.
name: spinwatch
services:
  demo:
    build: ..
    command: [demo, --serve, --metrics, "0.0.0.0:9464"]
    init: true
    environment:
      PYTHONUNBUFFERED: "1"
      # For the links in alerts: a browser cannot reach the address that Prometheus scrapes.
      SPINWATCH_VIEW_URL: http://localhost:9464
    ports: ["127.0.0.1:9464:9464"]

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yml, --enable-feature=exemplar-storage]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../rules/spinwatch.rules.yml:/etc/prometheus/spinwatch.rules.yml:ro

  alertmanager:
    image: prom/alertmanager:v0.28.1
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ../rules/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /var/lib/grafana/dashboards/spinwatch/spinwatch-fleet.json
    volumes:
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../grafana/dashboards:/var/lib/grafana/dashboards/spinwatch:ro
