"""A million spans through `spinwatch serve` on one core, beside a receiver that only parses and discards them."""

import os
import sys
import tempfile
from itertools import islice
from pathlib import Path

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from benchmarks.workload import megabytes, row, runs
from tests.support import otlp
from tests.support.programs import fetch, free_address, running, until
from tests.support.receiver import PROTOBUF, Receiver

_SPANS, _PER_REQUEST = 1_000_000, 512
_DISCARDING = """
import sys
from aiohttp import web
from spinwatch.formats.otlp_protobuf import decode_traces
async def traces(request):
    decode_traces(await request.read())
    return web.Response()
app = web.Application(client_max_size=2**26)
app.add_routes([web.post("/v1/traces", traces)])
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None)
"""


def send(address: str, process: int, spans: int) -> tuple[float, list[float]]:
    """Spans a second, and the receiver's memory after each tenth of them."""
    first, *others = sorted(os.sched_getaffinity(0))
    for thread in os.listdir(f"/proc/{process}/task"):
        os.sched_setaffinity(int(thread), {first})
    batch = [span for run in islice(runs(), _PER_REQUEST // 32) for span in run]
    message, requests, memory = TracesData.FromString(otlp.protobuf(otlp.request(batch))), spans // _PER_REQUEST + 1, []
    own = os.sched_getaffinity(0)
    os.sched_setaffinity(0, others or own)
    for number in range(requests):
        for span in message.resource_spans[0].scope_spans[0].spans:
            span.trace_id = number.to_bytes(8) + span.trace_id[8:]
            span.start_time_unix_nano += 10**13
            span.end_time_unix_nano += 10**13
        body = message.SerializeToString()
        if fetch(f"http://{address}/v1/traces", body, PROTOBUF)[0] != 200:
            raise RuntimeError("a request was refused")
        if (number + 1) % (requests // 10) == 0:
            memory.append(megabytes(process=process))
    os.sched_setaffinity(0, own)
    return requests * _PER_REQUEST / _cpu_seconds(process), memory


def _cpu_seconds(process: int) -> float:
    user, system = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    address = free_address()
    with running(sys.executable, "-c", _DISCARDING, address.split(":")[1], address=address) as process:
        discarding, _ = send(address, process.pid, _SPANS // 2)
    with tempfile.TemporaryDirectory() as folder, Receiver(Path(folder)) as receiver:
        rate, memory = send(receiver.http, receiver.process.pid, _SPANS)
        until(lambda: receiver.total("runs_total") >= _SPANS // 32)
    row("Spans a second of one core's time", f"{rate:,.0f}", "5,000")
    row("The same for a receiver that parses and discards", f"{discarding:,.0f}")
    row("The first against the second", f"{rate / discarding:.2f} ×", "0.3 ×")
    row("Memory after each 100,000 spans, MB", " ".join(f"{each:.0f}" for each in memory), "flat")


if __name__ == "__main__":
    main()
