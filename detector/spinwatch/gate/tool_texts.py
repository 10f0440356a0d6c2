"""Read from a tool call's texts which test files it wrote or ran. Files are kept as digests of their names."""

from __future__ import annotations

import re
from functools import lru_cache

from msgspec import Struct

from spinwatch.model.steps import ToolCall
from spinwatch.text.basics import digest, ends

MAX_FILES = 64
ANY_FILE = 0
"""Stands for tests that any run of tests may include: their file is not named, or the runner loads it by itself."""

_ARGUMENT_CHARS = 16_000
_RESULT_CHARS = 4_000

_RUNNER_MARKS = ("test", "spec", "jest", "mocha", "tox", "nox", "phpunit", "junit")
_MARKS = (*_RUNNER_MARKS, "check", "verif", "valid", "repro", ".feature", ".bats")
_TEST_WORD = r"tests?|specs?|conftest|check|verify|validate|repro(?:duce)?"
_TEST_FILE = re.compile(rf"(?i:(?<![a-z])(?:{_TEST_WORD})(?![a-z])|^test|\.(?:feature|bats)$)|[a-z](?:Tests?|Spec)\.")
_TEST_FOLDERS = frozenset({"test", "tests", "testing", "__tests__", "spec", "specs", "e2e"})
_LOADED_BY_RUNNER = re.compile(r"conftest\.py|(?:spec|test)_helper\.\w+|setuptests\.\w+|(?:jest|vitest)\.setup\.\w+")
_ENDINGS = (
    "py|ipynb|[cm]?[jt]sx?|go|rs|rb|java|kt|scala|groovy|clj|cs|fs|php|cc?|cpp|swift|exs?|erl|hs|ml|dart|lua|pl|jl|zig"
    "|[Rr]|sql|sol|sh|bats|ps1|feature|robot|snap"
)
_FILE = re.compile(rf"(?<![\w./\\-])[\w./\\-]{{1,300}}\.(?:{_ENDINGS})\b")
_ENDING = re.compile(rf"\.(?:{_ENDINGS})\b")
_DEFINITIONS = ("def test_", "func Test", "#[test]", "#[tokio::test]", "@Test")
_ABOUT_TESTS = re.compile(
    r"(?<![a-z])(?:(?:py|unit|doc|vi|c|nex|nose)?tests?|r?specs?|jest|mocha|[tn]ox|phpunit|junit)(?![a-z])", re.I
)
_ABOUT_A_SUITE = re.compile(r"(?<![a-z])(?:ci|suite|e2e|testing|testsuite)(?![a-z])")
_INTERPRETER = re.compile(r"\b(?:python[\d.]*|node|deno|bun|npx|ruby|php|bash|sh|go|java)\b")
_OWN_SCRIPT = re.compile(r"(?<![\w./])\./[\w/-]{1,300}\.sh\b")
_NAMES_A_FAILURE = re.compile(r"FAIL|ERROR[ :]")
_REPORTS_A_FAILURE = re.compile(r"FAIL|Error|ERROR|[1-9]\d{0,6} (?:fail|error)")

_WRITES = r"write|creat|edit|patch|save|replace|insert|append|updat|modif|upload"
_WRITING_TOOL = re.compile(rf"{_WRITES}|(?:add|new|put|make|push|copy|move|generate|apply)_(?:file|test|diff|change)")
_ENDS_IN_TESTS = re.compile(r"tests?(?:_(?:file|case|suite|code)s?)?$")  # not create_test_user
_WRITING_ACTION = re.compile(rf"""["'](?:command|action|op|operation|mode|method)["']: ?["']\w{{0,9}}(?:{_WRITES})""")
_NEW_CONTENT = re.compile(r"""["'](?:contents?|file_text|new_str(?:ing)?)["']: ?["']""")
_ONLY_VIEWS = re.compile(r"""["'](?:command|action|op|operation|mode)["']: ?["'](?:view|read)""")
_PATH_ARGUMENT = re.compile(
    r"""["']\w{0,20}(?:path|file|name|target|dest|destination|uri)["']: ?["']([^"'\n]{1,300})""", re.I
)
# Each is followed by the file that it writes, whichever tool is given it.
# The words share one test for a word's start, which spares the search most of its tries.
_WRITING_COMMAND = re.compile(
    r"""(?:
        >(?<![-=>]>)>?[ ]{0,4}
        | \*\*\*[ ](?:Add[ ]File|Update[ ]File|Move[ ]to):[ ]
        | \+\+\+[ ]
        | \b(?=[a-zA-Z])(?:
            (?:tee|touch|create|insert|str_replace)[ ](?:-a[ ])?
            | (?:Set-Content|Add-Content|Out-File)[ ](?:-\w{0,7}Path[ ])?
            | (?:cp|mv)[ ](?:-\w+[ ])?\S{1,300}[ ]
            | (?:sed|perl)[ ](?:-\w[ ]){0,2}(?:-p?i|--in-place)\S{0,8}[ ](?:''[ ])?(?:-\w{1,2}[ ])?
                (?:'[^']{0,500}'|"[^"]{0,500}"|\S{1,500})[ ]
            | open\((?=[^,)]{1,300},[ ]?(?:mode=)?["'][wax])
            | Path\((?=[^)]{1,300}\)\.write_)
            | (?:write|append)_?[Ff]ile(?:Sync)?\(
        )
    )["']?([^\s"']{1,300})""",
    re.X,
)


class _Kind(Struct, frozen=True):
    """What a tool's name says of it."""

    writes: bool
    about_tests: bool
    writes_tests: bool


class TestsInCall(Struct, frozen=True):
    """What one tool call did with tests."""

    written: tuple[int, ...] = ()
    # None if it ran no tests. Empty if it ran some and names no file.
    ran: tuple[int, ...] | None = None
    failed: bool = False


def tests_in(call: ToolCall, *, search_result: bool) -> TestsInCall | None:
    """With `search_result`, any tool ran tests if its result says that a test file failed."""
    kind = _kind_of_tool(call.name)
    arguments = ends(call.arguments or "", _ARGUMENT_CHARS)
    may_report_tests = search_result and "FAIL" in ends(call.result or "", _RESULT_CHARS)
    if not (kind.about_tests or may_report_tests or _may_name_tests(arguments) or (kind.writes and not arguments)):
        return None
    arguments = _unescaped(arguments)
    result = _unescaped(ends(call.result or "", _RESULT_CHARS))
    written = _tests_written(kind, arguments, result)
    if kind.writes:
        return TestsInCall(written)
    failing = test_files(" ".join(line for line in result.splitlines() if _NAMES_A_FAILURE.search(line)))
    if not (kind.about_tests or _runs_tests(arguments) or (failing and may_report_tests)):
        return TestsInCall(written)
    failed = call.failed or _REPORTS_A_FAILURE.search(result) is not None
    return TestsInCall(written, ran=failing or test_files(arguments), failed=failed)


def is_about_tests(name: str) -> bool:
    """Of an evaluation."""
    words = _in_words(name)
    return bool(_ABOUT_TESTS.search(words) or _ABOUT_A_SUITE.search(words))


def test_files(text: str) -> tuple[int, ...]:
    if not _may_name_tests(text):
        return ()
    return _digests([path for path in _paths(text) if _is_test_file(path)])


@lru_cache(maxsize=512)
def _kind_of_tool(name: str) -> _Kind:
    words = _in_words(name)
    writes = _WRITING_TOOL.search(words) is not None
    return _Kind(
        writes=writes,
        about_tests=_ABOUT_TESTS.search(words) is not None,
        writes_tests=writes and _ENDS_IN_TESTS.search(words) is not None,
    )


def _in_words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()


def _tests_written(kind: _Kind, arguments: str, result: str) -> tuple[int, ...]:
    """A file holds tests if its name says so, or if what was written to it does."""
    defines_tests = any(map(arguments.__contains__, _DEFINITIONS))
    if not (kind.writes or defines_tests or test_files(arguments)):
        return ()
    targets = _WRITING_COMMAND.findall(arguments)
    if kind.writes and not _ONLY_VIEWS.search(arguments):
        targets += _PATH_ARGUMENT.findall(arguments) or _FILE.findall(arguments)[:1] or _FILE.findall(result)[:1]
    elif _WRITING_ACTION.search(arguments) or _NEW_CONTENT.search(arguments):
        targets += _PATH_ARGUMENT.findall(arguments)
    files = _paths(" ".join(targets))
    if kind.writes_tests:
        return _digests(files) or (ANY_FILE,)
    tests = [path for path in files if _is_test_file(path)]
    if defines_tests and not tests:
        tests = files
    if any(_LOADED_BY_RUNNER.fullmatch(_file_name(path)) for path in tests):
        return (ANY_FILE,)
    return _digests(tests)


def _runs_tests(arguments: str) -> bool:
    """Whether they name a test runner, or give a test file to an interpreter. Reading one is neither."""
    lowered = arguments.lower()
    if any(map(lowered.__contains__, _RUNNER_MARKS)) and _ABOUT_TESTS.search(_FILE.sub(" ", arguments)):
        return True
    if not test_files(arguments):
        return False
    return bool(_INTERPRETER.search(_FILE.sub(" ", arguments)) or _OWN_SCRIPT.search(arguments))


def _may_name_tests(text: str) -> bool:
    """A quick look, which spares most calls the patterns."""
    lowered = text.lower()
    return any(map(lowered.__contains__, _MARKS))


def _unescaped(text: str) -> str:
    """JSON's line breaks and quotes as themselves, so that they end a file's name."""
    return text.replace("\\\\", "/").replace("\\n", "\n").replace('\\"', '"').replace("\\u003e", ">")


def _paths(text: str) -> list[str]:
    """The pattern is slow, and no path spans lines. So it reads only the lines that have a file's ending."""
    lines = "\n".join(filter(_ENDING.search, text.splitlines()))
    return [path.replace("\\", "/") for path in _FILE.findall(lines)]


def _digests(paths: list[str]) -> tuple[int, ...]:
    return tuple(sorted({digest(_file_name(path)) for path in paths}))[: MAX_FILES + 1]


def _file_name(path: str) -> str:
    """The last part alone, since tools spell the folders of one file in many ways."""
    return path.rpartition("/")[2].lower()


def _is_test_file(path: str) -> bool:
    *folders, name = path.split("/")
    return _TEST_FILE.search(name) is not None or not _TEST_FOLDERS.isdisjoint(folders)
