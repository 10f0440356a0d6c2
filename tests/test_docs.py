import re

import msgspec
import pytest
from msgspec import inspect

from spinwatch import Settings
from spinwatch.settings.sources import leaves
from tests.support.judging import ROOT
from tests.support.programs import BIN, environment, python, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language, pages=PAGES):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.M | re.S)
    return [pytest.param(text, id=page.name) for page in pages for text in pattern.findall(page.read_text("utf-8"))]


# The guard's samples quote parts of examples, which have tests of their own.
SAMPLES = blocks("python", [page for page in PAGES if page.name != "guard.md"])


@pytest.mark.parametrize("source", [each for each in SAMPLES if "spinwatch.middleware" not in each.values[0]])
def test_python_samples_run(source, tmp_path):
    assert "not running" not in python(source, cwd=tmp_path, SPINWATCH_PROMETHEUS_ADDRESS="127.0.0.1:0").stderr


def test_the_readmes_commands_run_and_print_the_finding_that_it_quotes(tmp_path):
    readme = PAGES[0].read_text("utf-8")
    script = "\n".join(re.findall(r"^spinwatch [a-z].*", readme, re.M))
    done = run("sh", "-ec", script, cwd=tmp_path, PATH=f"{BIN}:{environment()['PATH']}")
    assert (done.returncode, (tmp_path / "report.html").is_file()) == (0, True)
    assert re.search(r"```text\n(.*?);", readme)[1] in done.stdout


@pytest.mark.parametrize("text", blocks("toml"))
def test_settings_samples_load(text, tmp_path):
    (tmp_path / "settings.toml").write_text(text)
    assert Settings.load(tmp_path / "settings.toml") != Settings()


def test_every_setting_is_listed_with_its_default():
    page = (ROOT / "docs" / "settings.md").read_text("utf-8")
    for path, _ in leaves(inspect.type_info(Settings)):
        value, name = msgspec.to_builtins(Settings()), ".".join(path)
        for part in path:
            value = value[part]
        if isinstance(value, int | float | str):
            assert f"| `{name}` | {str(value).lower().removesuffix('.0')} |" in page
        else:
            assert re.search(rf"[`\[]{name}[`.]", page), name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], anchor
