# Two receivers and PostgreSQL behind one address, with Prometheus and Alertmanager. See docs/fleet.md.
#   export POSTGRES_PASSWORD=... SPINWATCH_SERVER_TOKEN=... SPINWATCH_VIEW_TOKEN=...
#   docker compose -f deploy/fleet.yml up --build
# Agents and people both use http://localhost:4318. Prometheus is at :9090 and Alertmanager at :9093.
name: spinwatch-fleet
services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: spinwatch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=spinwatch]
      interval: 2s
      retries: 30

  receiver-1: &receiver
    build: ..
    restart: unless-stopped
    stop_grace_period: 30s
    mem_limit: 1g
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      SPINWATCH_STORE: postgresql://spinwatch@postgres/spinwatch
      PGPASSWORD: ${POSTGRES_PASSWORD}
      SPINWATCH_SERVER_TOKEN: ${SPINWATCH_SERVER_TOKEN:?choose a token for agents}
      SPINWATCH_VIEW_TOKEN: ${SPINWATCH_VIEW_TOKEN:?choose another token for people}
      # The links in alerts lead here, so they work while any receiver is up.
      SPINWATCH_VIEW_URL: ${SPINWATCH_VIEW_URL:-http://localhost:4318}

  receiver-2: *receiver

  nginx:
    image: nginx:1.28
    restart: unless-stopped
    # It looks the receivers' addresses up only as it starts.
    depends_on:
      receiver-1: {condition: service_started, restart: true}
      receiver-2: {condition: service_started, restart: true}
    # Inside a container, loopback would be out of every sender's reach.
    command:
      - sh
      - -c
      - sed 's/127.0.0.1:4318/4318/' /spinwatch.conf >/etc/nginx/conf.d/default.conf && exec nginx -g 'daemon off;'
    ports: ["127.0.0.1:4318:4318"]
    volumes:
      - ./nginx.conf:/spinwatch.conf:ro

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    secrets: [server_token]
    volumes:
      - ./fleet-prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../rules/spinwatch.rules.yml:/etc/prometheus/spinwatch.rules.yml:ro

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ../rules/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro

volumes:
  postgres:

secrets:
  server_token:
    environment: SPINWATCH_SERVER_TOKEN
