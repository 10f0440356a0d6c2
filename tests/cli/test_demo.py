import re

import pytest

from tests.support.programs import SPINWATCH, fetch, free_address, json_lines, running, spinwatch, total, until


def test_the_demo_shows_quiet_runs_each_signal_and_the_gate(tmp_path):
    done = spinwatch("demo", "--save", tmp_path / "spans", OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT="20")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("no finding") == 3
    for part in ("is a script", "unit_tests failed; admitted", "no entry  not_independent", "it took another way"):
        assert part in done.stdout
    signals = {"repetition", "cost", "verifier"}
    assert all(f'signal="{signal}"' in done.stdout for signal in signals)
    runs = json_lines(spinwatch("scan", "--json", tmp_path / "spans").stdout)
    by_run = [{finding["signal"] for finding in run["findings"]} for run in runs if run["findings"]]
    assert by_run == [{"repetition"}, {"repetition"}, {"cost"}, {"verifier"}]


def test_the_demo_keeps_running_with_a_runaway_that_its_printed_token_stops(tmp_path):
    address = free_address()
    log = tmp_path / "log"
    with running(*SPINWATCH, "demo", "--serve", "--metrics", address, address=address, log=log):
        link = until(lambda: re.search(r"http://\S+/runs/\w+", log.read_text()))[0]
        token = re.search(r"the token (\S+)", log.read_text())[1]
        assert until(lambda: total(fetch(f"http://{address}/metrics")[2], "spinwatch_runs_total") > 32)
        assert fetch(link)[0] == 200
        assert until(lambda: b"search_help returned the same result" in fetch(link)[2])
        assert b'class="tool repeat"' in fetch(link)[2]
        assert spinwatch("runs", "stop", link, "--by", "Ana", SPINWATCH_VIEW_TOKEN=token).returncode == 0
        assert until(lambda: "**Stopped:** Ana asked for a stop" in log.read_text())


def test_the_demo_keeps_the_users_own_token_to_itself_and_leaves_nothing_behind_on_sigterm(tmp_path):
    log = tmp_path / "log"
    variables = {"SPINWATCH_VIEW_TOKEN": "my-own-secret", "TMPDIR": str(tmp_path)}
    with running(*SPINWATCH, "demo", "--serve", "--metrics", free_address(), log=log, **variables) as demo:
        until(lambda: "press Stop" in log.read_text())
        demo.terminate()
        assert demo.wait(60) == 0
    assert "my-own-secret" not in log.read_text()
    assert list(tmp_path.iterdir()) == [log]


@pytest.mark.parametrize(
    ("arguments", "variables", "cause"),
    [([], {"OTEL_SDK_DISABLED": "true"}, "OTEL_SDK_DISABLED"), (["--save", "no/folder"], {}, "cannot be written")],
)
def test_a_demo_that_cannot_work_says_why_before_it_starts(arguments, variables, cause, tmp_path):
    done = spinwatch("demo", *arguments, cwd=tmp_path, **variables)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr
