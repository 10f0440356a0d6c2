# For the OpenTelemetry Collector's contrib build, v0.154 or later: sends all of one trace to the same receiver.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
      http:
        endpoint: 127.0.0.1:4318

exporters:
  # Older builds of the Collector spell it `loadbalancing`.
  load_balancing:
    # Unset, log records go by service, and an evaluation would not find its run.
    routing_key: traceID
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
      exporters: [load_balancing]
    logs:
      receivers: [otlp]
      exporters: [load_balancing]
