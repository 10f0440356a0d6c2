import subprocess
import sys

# Each in a process of its own, so that none inherits another's memory.
for name in sys.argv[1:] or (
    "replay",
    "overhead",
    "guard",
    "stalls",
    "memory",
    "scan",
    "receiver",
    "guard_checks",
    "store",
    "live_view",
):
    print(f"\n{name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
