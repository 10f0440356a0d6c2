"""Whatever is missing from a loop's telemetry, the result is a finding or a blind spot."""

from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from spinwatch import Settings
from spinwatch.formats.batch import Batch
from spinwatch.scan.replay import Replay, sorted_input
from spinwatch.text.basics import digest
from tests.dialects.captures import LOOPS
from tests.support.judging import capture_files, read


@cache
def capture(name):
    return read(*capture_files(name))


def damaged(batch, is_hit, rename):
    def attributes(given):
        kept = {key: value for key, value in given.items() if not is_hit(key)}
        return kept | {f"app.{key.replace('.', '_')}": given[key] for key in given if rename and key not in kept}

    def event(given):
        return replace(given, attributes=attributes(given.attributes))

    spans = [
        replace(span, attributes=attributes(span.attributes), events=tuple(map(event, span.events)))
        for span in batch.spans
    ]
    return Batch(spans, [replace(log, event=event(log.event)) for log in batch.logs])


def speaks_up(batch):
    with sorted_input([batch], Settings()) as sorter:
        replay = Replay(sorter, Settings())
        runs = list(replay)
    assert not replay.errors.counts
    found = any(finding.signal == "repetition" for run in runs for finding in run.findings)
    # A count that is missing says nothing about why no loop was found. With no run, `scan` says that there is none.
    blind = any(set(run.blind) - {"no_tokens"} for run in runs)
    return found or blind or (not runs and (replay.engine.counters.blind["no_steps"] or not replay.spans))


@pytest.mark.parametrize("name", [name for name in LOOPS if "loop-long" not in name])
@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(salt=st.integers(0, 2**32), share=st.sampled_from([0.1, 0.3, 0.6, 0.9]), rename=st.booleans())
def test_a_loop_with_attributes_stripped_or_renamed_is_found_or_called_unseen(name, salt, share, rename):
    assert speaks_up(damaged(capture(name), lambda key: digest(f"{salt}{key}") % 1_000 < share * 1_000, rename))
