import random

from hypothesis import given
from hypothesis import strategies as st

from spinwatch.text.masking import mask, unescaped
from spinwatch.text.seen import RecentText, SeenPieces


def prose(seed, lines):
    rng = random.Random(seed)
    return "\n".join("".join(rng.choices("abcdefghijklmnop ", k=50)) for _ in range(lines))


@given(st.text())
def test_a_text_that_was_just_seen_is_wholly_seen(text):
    text = f"a line of its own: {text}"
    pieces, recent = SeenPieces(8_192), RecentText(1_000)
    pieces.add(text)
    recent.add(text)
    assert pieces.add(text) == recent.share(text) == 1


def test_fresh_text_stays_fresh_however_much_came_before_and_recent_text_is_remembered():
    seen = SeenPieces(8_192)
    assert max(seen.add(prose(seed, 60)) for seed in range(400)) < 0.12
    assert seen.add(prose(398, 60)) > 0.95
    assert seen.add(prose(0, 60)) < 0.25


def test_a_part_of_a_text_was_seen_whatever_stands_around_it():
    seen, lines = SeenPieces(8_192), prose(1, 100).split("\n")
    seen.add("\n".join(lines))
    assert seen.add("\n".join(["Lines 30 to 60:", *lines[30:60], "(40 more)"])) == 1


def test_recent_text_compares_the_latest_with_the_earlier_ones_and_forgets_the_oldest():
    recent = RecentText(1_000)
    shares = []
    for seed in (1, 2, 1, *range(3, 9), 1):
        recent.add(prose(seed, 4))
        shares.append(recent.share_of_latest())
    assert shares == [0, 0, 1, 0, 0, 0, 0, 0, 0, 0]


def test_json_escapes_do_not_matter():
    assert unescaped("Привет\\nworld \\u4f60\\u597d") == "Привет\nworld 你好"


def test_ids_and_times_are_masked_but_not_counts_or_names():
    text = "chapter12: 48 rows at 10:15:02 in 2.5s, ref 9f3a61c07be2"
    assert mask(text) == "chapter12: 48 rows at 0 in 0, ref 0"
