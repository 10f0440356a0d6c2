import random

from hypothesis import given
from hypothesis import strategies as st

from spinwatch.text.shingles import SeenShingles, shingles


def prose(seed, words):
    rng = random.Random(seed)
    return " ".join("".join(rng.choices("abcdefghijklmnop", k=6)) for _ in range(words))


@given(st.text())
def test_a_text_that_was_just_seen_is_wholly_seen(text):
    seen = SeenShingles(2_048)
    seen.share(shingles(text))
    assert seen.share(shingles(text)) == bool(len(shingles(text)))


def test_case_punctuation_and_json_escapes_do_not_matter():
    assert list(shingles('{"a": "Привет big\\nworld, 你好"}')) == list(shingles("a Привет BIG world \\u4f60\\u597d"))


def test_fresh_text_stays_fresh_however_much_came_before_and_recent_text_is_remembered():
    seen = SeenShingles(8_192)
    assert max(seen.share(shingles(prose(seed, 300))) for seed in range(200)) < 0.12
    assert seen.share(shingles(prose(195, 300))) == 1
    assert seen.share(shingles(prose(0, 300))) < 0.12
