import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.stores import database, place, postgres  # noqa: F401 - fixtures

pytest_plugins = ["tests.support.browser"]

# `--hypothesis-profile=thorough` searches longer, with new seeds.
settings.register_profile("thorough", max_examples=3_000, deadline=None, suppress_health_check=list(HealthCheck))
settings.register_profile("quick", settings.get_profile("thorough"), max_examples=120, derandomize=True, database=None)
settings.load_profile("quick")

for name in [name for name in os.environ if name.startswith(("SPINWATCH_", "OTEL_"))]:
    del os.environ[name]
# No framework uploads its own telemetry.
os.environ |= {
    "LANGSMITH_TRACING": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "NO_PROXY": ",".join(filter(None, [os.environ.get("NO_PROXY"), "127.0.0.1", "localhost"])),
}
# The programs that tests start compile the source once, and leave the other cores to the other tests.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since at any time some test waits for a server or the disk."""
    return (yield) + 1


def pytest_collection_finish():
    """What was imported stays, so the collector need not walk over it again in every test."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """.ci/run installs everything and sets FAIL_ON_SKIP."""
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("FAIL_ON_SKIP"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report
