import pytest

from spinwatch import Guard, Settings
from spinwatch.demo.agent import run
from tests.support.judging import Host


def search(query):
    return "No article matches."


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "spinwatch.toml"


def test_an_open_run_and_its_guard_keep_their_memory_and_are_held_to_the_new_threshold(config):
    with (
        Host(repetition={"warn_after": 50, "critical_after": 99}) as host,
        run(host.provider.get_tracer("app"), "support", "Help") as agent,
        Guard(stop_on="warning", tracer_provider=host.provider) as guard,
    ):
        for _ in range(10):
            agent.use(search, query="refunds")
        assert not guard.check().stop
        assert not host.events
        config.write_text("[tasks.support.repetition]\nwarn_after = 6")
        assert host.processor.reload()
        agent.use(search, query="refunds")
        assert guard.check().reason == "no_progress"
        assert "11 times" in host.events[0].data["summary"]


def test_a_bad_file_is_refused_by_name_and_the_old_settings_stay(config, caplog):
    config.write_text("[cost]\nmultipel = 5")
    with Host(cost={"multiple": 7}) as host:
        assert not host.processor.reload()
        assert (host.snapshot.settings.cost.multiple, host.snapshot.faults["settings"]) == (7, 1)
    assert "spinwatch.toml: unknown setting cost.multipel" in caplog.text


def test_a_change_that_needs_a_restart_is_named_and_not_made(caplog):
    with Host() as host:
        assert host.processor.reload(Settings(tools={"poll": {"ignore": True}}, content={"capture": True}))
        settings = host.snapshot.settings
    assert (settings.tools["poll"].ignore, settings.content.capture) == (True, False)
    assert "the change to content needs a restart" in caplog.text


RELOADS = {
    "ignored": ({"tools": {"search": {"ignore": True}}}, []),
    "switched off": ({"repetition": {"enabled": False}}, []),
    "both thresholds raised": ({"repetition": {"warn_after": 200, "critical_after": 500}}, []),
    "for its task type": ({"tasks": {"support": {"repetition": {"warn_after": 200}}}}, []),
    "critical raised": ({"repetition": {"critical_after": 500}}, ["warning"]),
    "another tool ignored": ({"tools": {"poll": {"ignore": True}}}, ["critical"]),
}


@pytest.mark.parametrize(("settings", "severities"), RELOADS.values(), ids=RELOADS)
def test_a_reload_applies_to_a_finding_that_holds_without_waiting_for_a_step(settings, severities):
    with (
        Host() as host,
        run(host.provider.get_tracer("app"), "support", "Help") as agent,
        Guard(tracer_provider=host.provider) as guard,
    ):
        for _ in range(20):
            agent.use(search, query="refunds")
        assert [each.severity for each in host.snapshot.looping] == ["critical"]
        assert host.processor.reload(Settings(**settings))
        assert guard.check().stop is (severities == ["critical"])
        assert [each.severity for each in host.snapshot.looping] == severities
        reasons = [event.data["reason"] for event in host.events if event.name.endswith("resolved")]
        assert reasons == ([] if severities == ["critical"] else ["reloaded"])


def test_a_raised_cost_multiple_takes_a_critical_run_back_to_a_warning():
    with Host(cost={"median": 10}) as host, run(host.provider.get_tracer("app"), "support", "Help") as agent:
        agent.use(search, query="refunds")
        assert [each.severity for each in host.snapshot.looping] == ["critical"]
        assert host.processor.reload(Settings(cost={"median": 10, "critical_multiple": 10_000}))
        assert [each.severity for each in host.snapshot.looping] == ["warning"]
