apiVersion: 1
datasources:
  - name: Prometheus
    uid: spinwatch-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      # Prometheus' scrape interval, or any longer time. A minute is its default.
      timeInterval: 60s
      # Where an exemplar leads: here, Jaeger. For Tempo, replace `url` with its `datasourceUid`.
      exemplarTraceIdDestinations:
        - name: trace_id
          url: http://localhost:16686/trace/$${__value.raw}
          urlDisplayLabel: Open the trace
