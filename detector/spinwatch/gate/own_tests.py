"""Which test files the agent wrote, and which ones a check ran. Files are kept as digests of their names."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct

from spinwatch.model.steps import Evaluation, ToolCall
from spinwatch.text.basics import digest, ends

_READ_CHARS = 16_000
_FILES = 64
_TEST_RUNS = 4

_MARKS = ("test", "spec", "check", "verif", "valid", "repro", "jest", "mocha", "tox", "phpunit")
_TEST_WORD = r"tests?|specs?|conftest|check|verify|validate|repro(?:duce)?"
_TEST_FILE = re.compile(rf"(?i:(?<![a-z])(?:{_TEST_WORD})(?![a-z]))|[a-z](?:Tests?|Spec)\.")
_FILE = re.compile(
    r"(?<![\w./\\-])[\w./\\-]{1,300}\.(?:py|[cm]?[jt]sx?|go|rs|rb|java|kt|scala|cs|php|cc?|cpp|swift|exs?|sh|feature)\b"
)
_ABOUT_TESTS = re.compile(r"(?<![a-z])(?:(?:py|unit|doc|vi|c)?tests?|r?specs?|jest|mocha|tox|phpunit)(?![a-z])", re.I)
_WRITING_TOOL = re.compile(
    r"write|creat|edit|patch|save|replace|insert|append|updat|modif|upload|(?:add|new|put)_?file"
)
_INTERPRETER = re.compile(r"\b(?:python[\d.]*|node|deno|bun|npx|ruby|php|bash|sh|go|java)\b")
_ONLY_VIEWS = re.compile(r"""["']command["']: ?["']view""")
_PATH_ARGUMENT = re.compile(r"""["']\w{0,20}(?:path|file|name|target)["']: ?["']([^"'\n]{1,300})""", re.I)
# Each is followed by the file that it writes, whichever tool is given it.
_WRITING_COMMAND = re.compile(
    r"""(?:
        (?<![-=>])>>?[ ]{0,4}
        | \btee[ ](?:-a[ ])?
        | \*\*\*[ ](?:Add|Update)[ ]File:[ ]
        | \+\+\+[ ]
        | \b(?:cp|mv)[ ](?:-\w+[ ])?\S{1,300}[ ]
        | \bsed[ ]-i\S{0,8}[ ](?:-\w[ ])?(?:'[^']{0,500}'|"[^"]{0,500}"|\S{1,500})[ ]
        | \bopen\((?=[^,)]{1,300},[ ]?["'][wa])
    )["']?([^\s"']{1,300})""",
    re.X,
)


class _TestRun(Struct, frozen=True, order=True, array_like=True):
    """A tool call that ran tests, and the test files that it names."""

    end: float
    files: tuple[int, ...]


class OwnTests(Struct, frozen=True, omit_defaults=True):
    """What a run's tool calls show of test files."""

    written: frozenset[int] = frozenset()
    # Whether it wrote more files than are kept.
    overflowed: bool = False
    runs: tuple[_TestRun, ...] = ()

    def after(self, call: ToolCall, end: float) -> OwnTests:
        """These facts, with one more tool call."""
        writes, runs_tests = _kind_of_tool(call.name)
        arguments = ends(call.arguments or "", _READ_CHARS)
        if not (runs_tests or _may_name_tests(arguments)):
            return self
        arguments = _unescaped(arguments)
        paths = _WRITING_COMMAND.findall(arguments)
        if writes and not _ONLY_VIEWS.search(arguments):
            paths += _PATH_ARGUMENT.findall(arguments) or _FILE.findall(arguments)[:1]
        new = OwnTests(written=frozenset(_test_files(" ".join(paths))))
        if not writes and (runs_tests or _runs_tests(arguments)):
            new = OwnTests(written=new.written, runs=(_TestRun(end, _files_run(arguments, call.result)),))
        return self.merged(new)

    def merged(self, other: OwnTests) -> OwnTests:
        written = self.written | other.written
        return OwnTests(
            written=frozenset(sorted(written)[:_FILES]),
            overflowed=self.overflowed or other.overflowed or len(written) > _FILES,
            runs=tuple(sorted({*self.runs, *other.runs})[-_TEST_RUNS:]),
        )

    def may_include(self, name: str, files: Iterable[int], since: float, until: float, *, partial: bool) -> bool:
        """Whether the check called `name` may have run a test that the agent wrote.

        `files` are those that its evaluation names. It may rest on the last test run that ended from `since` to
        `until`, or on an earlier one if its name speaks of tests. `partial` says that the run's start was not seen.
        """
        about_tests = _ABOUT_TESTS.search(name) is not None
        runs = [run for run in self.runs if run.end <= until and (about_tests or run.end >= since)]
        named = set(files) or set(runs[-1].files if runs else ())
        if named:
            return partial or self.overflowed or not named.isdisjoint(self.written)
        # A whole suite holds whatever was added to it.
        return bool(self.written and (runs or about_tests))


def files_named_by(evaluation: Evaluation) -> tuple[int, ...]:
    return _test_files(f"{evaluation.name} {evaluation.evaluator_id or ''} {evaluation.explanation or ''}")


@lru_cache(maxsize=512)
def _kind_of_tool(name: str) -> tuple[bool, bool]:
    """Whether its name says that it writes, and whether that it runs tests."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return _WRITING_TOOL.search(words) is not None, _ABOUT_TESTS.search(words) is not None


def _runs_tests(arguments: str) -> bool:
    """Whether they name a test runner, or give a test file to an interpreter. Reading one is neither."""
    command = _FILE.sub(" ", arguments)
    return bool(_ABOUT_TESTS.search(command) or (_INTERPRETER.search(command) and _test_files(arguments)))


def _files_run(arguments: str, result: str | None) -> tuple[int, ...]:
    """Those in the lines that report a failure, or else those that the call was given."""
    lines = _unescaped(ends(result or "", _READ_CHARS // 4)).splitlines()
    failures = [line for line in lines if "FAIL" in line]
    return _test_files(" ".join(failures)) or _test_files(arguments)


def _may_name_tests(text: str) -> bool:
    """A quick look, which spares most calls the patterns."""
    lowered = text.lower()
    return any(mark in lowered for mark in _MARKS)


def _unescaped(text: str) -> str:
    """JSON's line breaks and quotes as themselves, so that they end a file's name."""
    return text.replace("\\\\", "/").replace("\\n", "\n").replace('\\"', '"').replace("\\u003e", ">")


def _test_files(text: str) -> tuple[int, ...]:
    """By their last part alone, since tools spell the folders of one file in many ways."""
    if not _may_name_tests(text):
        return ()
    paths = (path.replace("\\", "/") for path in _FILE.findall(text))
    names = {path.rpartition("/")[2].lower() for path in paths if _is_test_file(path)}
    return tuple(sorted(map(digest, names)))[: _FILES + 1]


def _is_test_file(path: str) -> bool:
    *folders, name = path.split("/")
    return _TEST_FILE.search(name) is not None or not {"test", "tests", "__tests__", "spec"}.isdisjoint(folders)
