import pytest
from msgspec.structs import replace

from spinwatch import Settings
from spinwatch.model.steps import Evaluation, ToolCall
from spinwatch.signals.base import LatestWork, Observation, Score
from spinwatch.signals.scores import ScoreMeter
from spinwatch.signals.verifier import Verifier
from tests.support.judging import judge
from tests.support.traces import Trace

BANDS = [
    [0.80, 0.84, 0.79, 0.83, 0.78, 0.82, 0.80, 0.84, 0.79, 0.83, 0.81, 0.78],
    [0.78, 0.81, 0.79, 0.84, 0.80, 0.83, 0.78, 0.82, 0.80, 0.84, 0.79, 0.82],
    [0.78, 0.84] * 6,
]


def rounds(scores, name="quality", why=lambda _: None, draft="Draft {}".format, **fields):
    trace = Trace()
    for number, score in enumerate(scores):
        trace.model(draft(number))
        trace.score(name, score=score, why=why(number), **fields)
    return judge(trace)


@pytest.mark.parametrize("scores", BANDS)
@pytest.mark.parametrize("mark", [0.9, None])
def test_twelve_rounds_between_078_and_084_become_critical(scores, mark):
    scan = rounds(scores, mark=mark)
    assert scan.verdicts == [("verifier", "warning"), ("verifier", "critical")]
    assert scan.findings[-1]["evidence"]["kind"] == "oscillating"
    assert "peak 0.84, last " in scan.findings[-1]["summary"]


@pytest.mark.parametrize(("scores", "kind"), [([0.6] * 6, "flat"), ([0.8, 0.7, 0.65, 0.6, 0.5, 0.4], "falling")])
def test_flat_and_falling_scores_are_told_apart(scores, kind):
    assert rounds(scores, mark=0.9).findings[0]["evidence"]["kind"] == kind


@pytest.mark.parametrize(
    "scores",
    [
        [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.88],
        [0.4, 0.5, 0.45, 0.6, 0.55, 0.52, 0.7, 0.65, 0.8, 0.75, 0.85],
        [0.95, 0.92, 0.94, 0.91, 0.93, 0.92, 0.91, 0.9],
    ],
    ids=["climbing", "zig-zag", "passing"],
)
def test_scores_that_get_somewhere_are_quiet(scores):
    assert not rounds(scores, mark=0.9).findings


def test_other_scales_work():
    assert rounds([78, 84, 79, 83, 78, 82, 80], mark=90).findings
    assert not rounds([3, 4, 5, 6, 7, 8, 9], mark=10).findings


def test_lower_may_be_better():
    falling = [0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3]
    assert not rounds(falling, lower=True, mark=0.1).findings
    assert not rounds(falling, name="error_rate").findings
    assert rounds(falling[::-1], lower=True, mark=0.1).findings


def test_the_same_objection_round_after_round_is_found_early():
    scan = rounds([None] * 4, label="fail", why=lambda _: "The refund period contradicts the policy.")
    assert scan.findings[0]["evidence"]["kind"] == "same_objection"


def test_new_objections_are_progress():
    faults = [
        "tone is rude",
        "no greeting",
        "wrong currency",
        "link is dead",
        "too long",
        "missing date",
        "typo in name",
    ]
    assert not rounds([None] * 7, label="fail", why=faults.__getitem__).findings


def test_a_draft_that_does_not_change_after_an_objection_is_found_early():
    scan = rounds([0.5] * 3, mark=0.9, why=["Too long", "No source", "Vague"].__getitem__, draft=lambda _: "The draft")
    assert scan.findings[0]["evidence"]["kind"] == "unchanged_draft"


def test_evaluators_are_followed_apart():
    trace = Trace()
    for number in range(8):
        trace.model(f"Draft {number}")
        trace.score("style", score=0.1 * number)
        trace.score("facts", score=0.5, mark=0.9)
    assert {finding["evidence"]["subject"] for finding in judge(trace).findings} == {"facts"}


def test_rounds_recorded_on_the_open_root_span_count():
    trace = Trace()
    for number, score in enumerate(BANDS[0]):
        trace.model(f"Draft {number}")
        trace.score_run(score=score, mark=0.9)
    assert judge(trace).verdicts == [("verifier", "warning"), ("verifier", "critical")]


@pytest.mark.parametrize("name", ["refusal_rate", "no_pii_risk", "loss", "groundedness"])
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("scale", [1, 10, 4_000])
def test_with_no_direction_steady_movement_either_way_is_no_stall(name, step, scale):
    scores = [scale * (0.15 + 0.04 * number) for number in range(18)]
    assert not rounds(scores[::step], name=name).findings


def test_a_declared_direction_or_a_label_makes_steady_movement_a_decline():
    falling = [0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2]
    assert rounds(falling, name="loss", lower=False).findings[0]["evidence"]["kind"] == "falling"
    assert rounds(falling, label="fail").findings[0]["evidence"]["kind"] == "falling"


@pytest.mark.parametrize("scores", [[7, 6, 5] * 6, [1, 3, 2] * 6, [9] + [5] * 12, [40, 10, 25] * 6])
def test_the_scale_comes_from_the_series(scores):
    assert ("verifier", "critical") in rounds(scores).verdicts


@pytest.mark.parametrize("score", [0, 0.02, 1, 5, 10, 97])
def test_with_no_direction_either_end_of_the_scale_may_be_the_best(score):
    assert not rounds([score] * 12, name="pii_found").findings


def test_a_score_that_stays_at_its_declared_worst_end_is_a_stall():
    assert rounds([0.02] * 12, lower=False).findings
    assert rounds([1] * 12, lower=True).findings


def observation(step, number, **settings):
    return Observation(
        step=step,
        start=number,
        end=number,
        number=number,
        tokens=0,
        cost=0,
        median=None,
        settings=Settings.load(**settings),
        similarity=lambda one, other: float(one == other),
    )


@pytest.mark.parametrize(
    ("settings", "severity"),
    [
        ({"cost": {"multiple": 20}}, "critical"),
        ({"verifier": {"critical_after": 40}}, "warning"),
        ({"verifier": {"warn_after": 30}}, None),
        ({"verifier": {"good_enough": 0.5}}, None),
        ({"verifier": {"enabled": False}}, None),
        ({"evaluators": {"tone": {"ignore": True}}}, None),
        ({"evaluators": {"tone": {"pass_mark": 0.5}}}, None),
        ({"evaluators": {"style": {"ignore": True}}}, "critical"),
    ],
)
@pytest.mark.parametrize("step", [None, ToolCall("search")])
def test_a_stall_that_holds_is_judged_by_new_settings_at_the_next_observation(settings, severity, step):
    meter, verifier = ScoreMeter(), Verifier()
    for number in range(12):
        score = Score(Evaluation("tone", number, 1, 0, score=0.6), passed=None, draft=number)
        seen = observation(score, number)
        before = verifier.observe(replace(seen, trend=meter.measure(score, seen, LatestWork(explored=False))))
    after = verifier.observe(observation(step, 12, **settings))
    assert before.prolonged
    assert (after and ("critical" if after.prolonged else "warning")) == severity
