// Sends the spans on stdin through the real SDK and its OTLP exporter.
import { readFileSync } from "node:fs";
import { ROOT_CONTEXT, SpanStatusCode, trace } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { BasicTracerProvider, BatchSpanProcessor } from "@opentelemetry/sdk-trace-base";

let current;
const exporter = new OTLPTraceExporter({ url: process.argv[2] });
const provider = new BasicTracerProvider({
  idGenerator: { generateTraceId: () => current.trace, generateSpanId: () => current.id },
  spanProcessors: [new BatchSpanProcessor(exporter, { maxQueueSize: 10000 })],
});
const tracer = provider.getTracer("tests");
const at = (seconds) => [Math.floor(seconds), Math.floor((seconds % 1) * 1e9)];

for (current of JSON.parse(readFileSync(0, "utf8"))) {
  const parent = { traceId: current.trace, spanId: current.parent, traceFlags: 1 };
  const context = current.parent ? trace.setSpanContext(ROOT_CONTEXT, parent) : ROOT_CONTEXT;
  const span = tracer.startSpan(current.name, { startTime: at(current.start), attributes: current.attributes }, context);
  for (const event of current.events) span.addEvent(event.name, event.attributes, at(event.time));
  if (current.error !== null) span.setStatus({ code: SpanStatusCode.ERROR, message: current.error });
  span.end(at(current.end));
}
await provider.forceFlush();
await provider.shutdown();
