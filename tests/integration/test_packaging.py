import sys

import pytest

from tests.support.judging import DATA, ROOT
from tests.support.programs import needs, program, run

pytestmark = pytest.mark.integration


def pip(*arguments):
    done = run(sys.executable, "-m", "pip", *arguments, "--no-deps", "--no-build-isolation")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("way", ["wheel", "git URL"])
def test_installed_outside_the_checkout_the_commands_work(tmp_path, way):
    needs("hatchling", "pip")
    site = tmp_path / "site"
    if way == "wheel":
        pip("wheel", ROOT, "--wheel-dir", tmp_path)
        pip("install", *tmp_path.glob("*.whl"), "--target", site)
    else:
        program("git")
        pip("install", f"git+{ROOT.as_uri()}", "--target", site)

    def installed(*arguments):
        done = run(sys.executable, *arguments, cwd=tmp_path, PYTHONPATH=str(site))
        assert done.returncode == 0, done.stderr
        return done.stdout

    command = site / "bin" / "spinwatch"
    assert installed("-c", "import spinwatch; print(spinwatch.__file__)").startswith(str(site))
    assert "admitted to reflection" in installed(command, "demo")
    assert "flagged" in installed(
        command, "scan", DATA / "scenarios" / "identical_search.otlp.json.gz", "--html", "r.html"
    )
    assert len(installed(command, "monitoring", "out").splitlines()) == 10
    assert (site / "spinwatch" / "py.typed").is_file()
