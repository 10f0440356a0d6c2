# For the OpenTelemetry Collector's contrib build: sends all of one trace to the same receiver.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
      http:
        endpoint: 127.0.0.1:4318

exporters:
  # Spans and log records go by trace id, so an evaluation finds its run.
  loadbalancing:
    protocol:
      otlp:
        tls:
          insecure: true
    resolver:
      dns:
        # A name with one address for each receiver, such as a headless Kubernetes service.
        hostname: spinwatch-receivers
        port: "4317"

service:
  # No sampling before this exporter: a loop cannot be seen in a sample of its spans.
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [loadbalancing]
    logs:
      receivers: [otlp]
      exporters: [loadbalancing]
