"""Whether a check may have run a test that the agent wrote."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct

from spinwatch.gate.tool_texts import ANY_FILE, MAX_FILES, is_about_tests, test_files, tests_in
from spinwatch.model.steps import Evaluation, ToolCall

_TEST_RUNS = 4


class _TestRun(Struct, frozen=True, order=True, array_like=True):
    """A tool call that ran tests, and the test files that it names."""

    end: float
    files: tuple[int, ...]
    failed: bool = False


class OwnTests(Struct, frozen=True, omit_defaults=True):
    """What a run's tool calls show of test files, as digests of their names."""

    written: frozenset[int] = frozenset()
    # Whether it wrote more files than are kept.
    overflowed: bool = False
    runs: tuple[_TestRun, ...] = ()

    def after(self, call: ToolCall, end: float) -> OwnTests:
        """These facts, with one more tool call."""
        tests = tests_in(call, search_result=bool(self.written))
        if tests is None or (not tests.written and tests.ran is None):
            return self
        runs = () if tests.ran is None else (_TestRun(end, tests.ran, tests.failed),)
        return self.merged(OwnTests(written=frozenset(tests.written), runs=runs))

    def merged(self, other: OwnTests) -> OwnTests:
        written = self.written | other.written
        return OwnTests(
            written=frozenset(sorted(written)[:MAX_FILES]),
            overflowed=self.overflowed or other.overflowed or len(written) > MAX_FILES,
            runs=tuple(sorted({*self.runs, *other.runs})[-_TEST_RUNS:]),
        )

    def may_include(self, name: str, files: Iterable[int], since: float, until: float, *, partial: bool) -> bool:
        """Whether the check called `name` may have run a test that the agent wrote.

        `files` are those that its evaluation names. It may rest on a test run that ended from `since` to `until`, or
        on an earlier one if its name speaks of tests. `partial` says that the run's start was not seen.
        """
        about_tests = is_about_tests(name)
        runs = [run for run in self.runs if run.end <= until and (about_tests or run.end >= since)]
        failed_runs = [run for run in runs if run.failed]
        named = set(files)
        if runs and not named:
            named = set((failed_runs or runs)[-1].files)
        if not (named or runs or about_tests):
            return False
        if partial or self.overflowed or ANY_FILE in self.written:
            return True
        # A whole suite holds whatever was added to it.
        return bool(named & self.written if named else self.written)


def files_named_by(evaluation: Evaluation) -> tuple[int, ...]:
    return test_files(f"{evaluation.name} {evaluation.evaluator_id or ''} {evaluation.explanation or ''}")
