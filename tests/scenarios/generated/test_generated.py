import pytest

from tests.scenarios.generated.kinds import KINDS, MISSED
from tests.scenarios.generated.world import FIRST_HELD_OUT_SEED

SEEDS = range(FIRST_HELD_OUT_SEED, FIRST_HELD_OUT_SEED + 10)
KNOWN_MISS = pytest.mark.xfail(strict=True, reason="nothing in it repeats; docs/accuracy.md says more")


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, id=kind.name, marks=[KNOWN_MISS] * (kind.name in MISSED)) for kind in KINDS]
)
def test_a_kind_is_judged_right_on_four_fifths_of_the_seeds_that_the_fit_has_not_seen(kind):
    wrong = [seed for seed in SEEDS if not kind.is_judged_right(seed)]
    assert len(wrong) <= len(SEEDS) // 5, wrong
