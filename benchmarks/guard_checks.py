"""How long a guard's check takes on a receiver that is idle, and on one that has all the spans it can take."""

import multiprocessing
import random
import statistics
import tempfile
import time
from itertools import count, islice
from pathlib import Path

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from benchmarks.workload import row, runs
from spinwatch.web.client import LiveViewClient
from spinwatch.web.protocol import GUARD_PATH, GuardCheck
from tests.support import otlp
from tests.support.programs import fetch, until
from tests.support.receiver import PROTOBUF, Receiver

_CHECKS = 300
_SENDERS = 2
_RUNS_PER_REQUEST = 16


def send(address: str, sender: int) -> None:
    """Until it is terminated. Two of these keep a request waiting at all times."""
    batch = [span for run in islice(runs(), _RUNS_PER_REQUEST) for span in run]
    message = TracesData.FromString(otlp.protobuf(otlp.request(batch)))
    for number in count(sender, _SENDERS):
        for span in message.resource_spans[0].scope_spans[0].spans:
            span.trace_id = number.to_bytes(8) + span.trace_id[8:]
        fetch(f"http://{address}/v1/traces", message.SerializeToString(), PROTOBUF)


def milliseconds(address: str) -> tuple[float, float]:
    """The median and the 95th percentile, as a guard's own client sees them."""
    client = LiveViewClient(f"http://{address}", None, 60)
    times = []
    for number in range(1, _CHECKS + 1):
        time.sleep(random.uniform(0.01, 0.04))
        started = time.perf_counter()
        client.ask(GUARD_PATH, GuardCheck(trace_id=f"{number:032x}", span_id=f"{number:016x}"))
        times.append(1_000 * (time.perf_counter() - started))
    return statistics.median(times), statistics.quantiles(times, n=20)[-1]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Receiver(Path(folder), state_dir=folder) as receiver:
        idle = milliseconds(receiver.http)
        senders = [multiprocessing.Process(target=send, args=(receiver.http, each)) for each in range(_SENDERS)]
        for sender in senders:
            sender.start()
        try:
            before = until(lambda: receiver.total("steps_total"))
            started = time.monotonic()
            loaded = milliseconds(receiver.http)
            rate = (receiver.total("steps_total") - before) / (time.monotonic() - started)
        finally:
            for sender in senders:
                sender.terminate()
    row("Steps a second during the load", f"{rate:,.0f}")
    for name, quiet, busy, target in zip(("median", "95th percentile"), idle, loaded, ("5 ×", ""), strict=True):
        row(f"A check under load, {name}", f"{busy / quiet:.1f} × ({busy:.1f} ms against {quiet:.1f})", target)


if __name__ == "__main__":
    main()
