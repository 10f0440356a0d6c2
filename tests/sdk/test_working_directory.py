"""Settings and paths stay put when the host changes its working directory."""

import pytest

import spinwatch
from spinwatch import LoopDetectorProcessor, Settings
from spinwatch.reflections.workflow import Workflow
from spinwatch.sdk.processor import worker_of
from tests.support.judging import Host
from tests.support.traces import failed_run


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def move(home, monkeypatch):
    """Into a checkout that has settings of its own."""
    checkout = home / "checkout"
    checkout.mkdir()
    (checkout / "spinwatch.toml").write_text("state_dir = 'theirs'\n[cost]\nmultiple = 2")
    return lambda: monkeypatch.chdir(checkout)


@pytest.fixture
def start():
    started = []
    yield lambda *settings: started.append(LoopDetectorProcessor(*settings)) or started[-1]
    for processor in started:
        processor.shutdown()


def cost(processor):
    return worker_of(processor).detector.engine.context.settings.cost


def test_every_relative_path_is_fixed_when_the_settings_are_loaded(home, move):
    (home / "model").mkdir()
    tls = {"tls_cert": "cert", "tls_key": "key"}
    loaded = Settings.load(state_dir="state", embeddings="model", jsonl={"path": "events"}, server=tls)
    move()
    settings = loaded.checked()
    server = settings.server
    paths = settings.state_dir, settings.embeddings, settings.jsonl.path, server.tls_cert, server.tls_key
    assert paths == tuple(str(home / name) for name in ("state", "model", "events", "cert", "key"))
    assert Settings.load(embeddings="maker/model").embeddings == "maker/model"


def test_state_is_written_and_lessons_are_read_where_the_host_began(home, move, monkeypatch):
    asked = []
    monkeypatch.setattr(
        "spinwatch.reflections.in_force.Workflow", lambda store: asked.append(store.path) or Workflow(store)
    )
    with Host() as host:
        processor = spinwatch.install(host.provider, settings=Settings(state_dir="state"), exporters=[])
        move()
        host.play(failed_run())
        assert processor.force_flush()
        spinwatch.lessons()
    assert [path.parent for path in asked] == [home / "state"]
    assert [path.name for path in (home / "checkout").iterdir()] == ["spinwatch.toml"]


@pytest.mark.parametrize("named_by", ["default", "variable", "argument"])
def test_a_reload_reads_the_same_file(home, move, start, monkeypatch, named_by):
    file = home / ("spinwatch.toml" if named_by == "default" else "own.toml")
    file.write_text("[cost]\nmultiple = 7")
    if named_by == "variable":
        monkeypatch.setenv("SPINWATCH_CONFIG", file.name)
    processor = start(Settings.load(file.name)) if named_by == "argument" else start()
    move()
    file.write_text("[cost]\nmultiple = 8")
    assert processor.reload()
    assert cost(processor).multiple == 8


@pytest.mark.parametrize("build", [Settings, Settings.load])
def test_a_reload_keeps_what_was_set_in_code(home, move, start, build):
    processor = start(build(cost={"cap": 123}))
    move()
    (home / "spinwatch.toml").write_text("[cost]\nmultiple = 8")
    assert processor.reload()
    assert (cost(processor).cap, cost(processor).multiple) == (123, 8)


def test_a_reload_is_refused_once_the_file_is_gone_and_says_so_once_it_is_empty(home, start, caplog):
    file = home / "spinwatch.toml"
    file.write_text("[cost]\nmultiple = 7")
    processor = start()
    file.unlink()
    assert (processor.reload(), cost(processor).multiple) == (False, 7)
    assert "the old settings stay: spinwatch.toml: cannot read" in caplog.text
    file.touch()
    assert processor.reload()
    assert "no longer set cost, so the defaults apply" in caplog.text
