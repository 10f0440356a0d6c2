"""No pattern may take more than linear time.

Nothing here is timed: on these inputs a quadratic pattern needs hours, and runs into the suite's time-out.
"""

import importlib
import re
from pathlib import Path

import pytest

import spinwatch

SIZE = 300_000
UNITS = [
    "a",
    "0",
    " ",
    "A",
    "a.",
    "0:",
    "a@",
    "a-",
    '"',
    "\\",
    "[",
    "<",
    "a_",
    "_A",
    "id=",
    "no ",
    "0,",
    "\n",
    "汉",
    "eyJ",
    "://a",
]
PACKAGE = Path(spinwatch.__file__).parent
# Only those that import `re`, since others need a framework that may not be installed.
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if b"\nimport re\n" in path.read_bytes()
]
PATTERNS = {
    f"{module}.{name}": value
    for module in MODULES
    for name, value in vars(importlib.import_module(module)).items()
    if isinstance(value, re.Pattern)
}


@pytest.mark.timeout(120)
@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_gets_through_long_hostile_text(name):
    pattern = PATTERNS[name]
    for unit in UNITS:
        text = unit * (SIZE // len(unit)) + "\x01"
        text = text if isinstance(pattern.pattern, str) else text.encode()
        assert len(pattern.findall(text)) <= len(text) + 1
