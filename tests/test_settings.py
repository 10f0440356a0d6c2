import pytest

from spinwatch import Settings, SettingsError


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "spinwatch.toml"


def test_each_layer_overrides_the_one_before(config, monkeypatch):
    config.write_text("[cost]\nmultiple = 5\nmin_runs = 5\ncap = 5")
    monkeypatch.setenv("SPINWATCH_COST_MIN_RUNS", "6")
    monkeypatch.setenv("SPINWATCH_COST_CAP", "6")
    cost = Settings.load(cost={"cap": 7}).cost
    assert (cost.critical_multiple, cost.multiple, cost.min_runs, cost.cap) == (30, 5, 6, 7)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[cost]\nmultipel = 5", "spinwatch.toml: unknown setting cost.multipel"),
        ("[cost]\nmultiple = -1", "bad value for cost.multiple"),
        ("[cost]\nmultiple = nan", "bad value for cost.multiple"),
        ("[tasks.support.cost]\ncap = 'lots'", "bad value for tasks.support.cost.cap"),
        ("[tasks.support.limits]\nmax_runs = 1", "tasks.support.limits"),
        ("[prometheus]\naddress = 'nowhere'", "not HOST:PORT"),
        ("[content]\nredact = ['(']", "not a regular expression"),
        ("store = 'state'", "bad value for store: give a URL that begins with postgresql://, or a folder"),
        ("cost =", "not valid TOML"),
    ],
)
def test_a_bad_file_is_refused_by_name(config, text, message):
    config.write_text(text)
    with pytest.raises(SettingsError, match=message):
        Settings.load()


@pytest.mark.parametrize("name", ["SPINWATCH_COST_MULTIPEL", "SPINWATCH_COST_MULTIPLE"])
def test_a_bad_variable_is_refused_by_name(monkeypatch, name):
    monkeypatch.setenv(name, "many")
    with pytest.raises(SettingsError, match=name):
        Settings.load()


def test_variables_that_kubernetes_sets_are_not_settings(monkeypatch):
    monkeypatch.setenv("SPINWATCH_SERVICE_HOST", "10.0.0.1")
    monkeypatch.setenv("SPINWATCH_PORT", "tcp://10.0.0.1:4318")
    assert Settings.load() == Settings()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(config, encoding):
    config.write_bytes("[cost]\r\nmultiple = 5\r\n".encode(encoding))
    assert Settings.load().cost.multiple == 5
