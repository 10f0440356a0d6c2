import re

from tests.support.programs import SPINWATCH, fetch, free_address, json_lines, running, spinwatch, total, until


def test_the_demo_shows_quiet_runs_each_signal_and_the_gate(tmp_path):
    done = spinwatch("demo", "--save", tmp_path / "spans")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("no finding") == 3
    for part in ("is a script", "unit_tests failed; admitted", "no entry  not_independent"):
        assert part in done.stdout
    signals = {"repetition", "cost", "verifier"}
    assert all(f'signal="{signal}"' in done.stdout for signal in signals)
    runs = json_lines(spinwatch("scan", "--json", tmp_path / "spans").stdout)
    assert {finding["signal"] for run in runs for finding in run["findings"]} == signals


def test_the_demo_keeps_running_with_a_runaway_that_its_printed_token_stops(tmp_path):
    address = free_address()
    log = tmp_path / "log"
    with running(*SPINWATCH, "demo", "--serve", "--metrics", address, address=address, log=log):
        link = until(lambda: re.search(r"http://\S+/runs/\w+", log.read_text()))[0]
        token = re.search(r"the token (\S+)", log.read_text())[1]
        assert total(fetch(f"http://{address}/metrics")[2], "spinwatch_runs_total") > 32
        assert b"search_help returned the same result" in fetch(link)[2]
        assert spinwatch("runs", "stop", link, "--by", "Ana", SPINWATCH_VIEW_TOKEN=token).returncode == 0
        assert until(lambda: "**Stopped:** Ana asked for a stop" in log.read_text())
