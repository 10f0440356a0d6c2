# For the OpenTelemetry Collector's contrib build, v0.154 or later: sends all of one trace to the same receiver.
# It carries only spans and logs. Guards, hooks, verdicts and people reach any receiver, as through nginx.conf.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
      http:
        endpoint: 127.0.0.1:4318

# A filter drops what matches.
processors:
  filter/with_trace_id:
    logs:
      log_record: ['trace_id.string == "00000000000000000000000000000000"']
  filter/without_trace_id:
    logs:
      log_record: ['trace_id.string != "00000000000000000000000000000000"']

exporters:
  # Older builds of the Collector spell it `loadbalancing`.
  load_balancing: &by_trace
    # Unset, log records go by service, and an evaluation would not find its run.
    routing_key: traceID
    # At this level a retry is routed again, so what a dead receiver did not take goes to another once it has left DNS.
    retry_on_failure:
      enabled: true
      initial_interval: 1s
      max_interval: 10s
      max_elapsed_time: 5m
    sending_queue:
      enabled: true
      queue_size: 1000
    protocol:
      otlp:
        headers:
          authorization: Bearer ${env:SPINWATCH_SERVER_TOKEN}
        tls:
          insecure: true
        # One receiver's own queue and retries would keep the data for that receiver alone.
        retry_on_failure:
          enabled: false
        sending_queue:
          enabled: false
    resolver:
      dns:
        # A name with one address for each receiver, such as a headless Kubernetes service.
        hostname: spinwatch-receivers
        port: "4317"

  # A log with no trace id, which is every log when Claude Code sends logs alone, would go to a random receiver, and
  # none would see a session whole. So these go by their resource. Senders whose resources are alike share a receiver;
  # OTEL_RESOURCE_ATTRIBUTES=host.name=$HOSTNAME spreads them.
  load_balancing/by_resource:
    <<: *by_trace
    routing_key: resource

service:
  # No sampling before these exporters: a loop cannot be seen in a sample of its spans.
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [load_balancing]
    logs:
      receivers: [otlp]
      processors: [filter/with_trace_id]
      exporters: [load_balancing]
    logs/without_trace_id:
      receivers: [otlp]
      processors: [filter/without_trace_id]
      exporters: [load_balancing/by_resource]
