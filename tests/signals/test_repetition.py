import json
import random
import uuid

import pytest

from tests.support.chat import Chat
from tests.support.judging import SCENARIOS, judge, judge_batch, scenario
from tests.support.traces import Trace, healthy, loop

WARNING, CRITICAL = ("repetition", "warning"), ("repetition", "critical")


def repeated(times, *call, **options):
    trace = Trace()
    for number in range(times):
        trace.call(*(each(number) if callable(each) else each for each in call), **options)
    return trace


@pytest.mark.parametrize("name", SCENARIOS)
def test_each_scenario_is_quiet_or_reported_in_time_and_without_hindsight(name):
    expected, batch = SCENARIOS[name], scenario(name)
    findings = judge_batch(batch).findings
    named = {int(finding["span_id"], 16) for finding in findings}
    position = next((number for number, span in enumerate(batch.spans, 1) if span.span_id in named), None)
    if expected["expect"] == "quiet":
        assert [finding["summary"] for finding in findings] == []
        return
    assert expected["from_span"] <= position <= expected["by_span"]
    batch.spans[position:] = [span for span in batch.spans[position:] if span.root]
    assert judge_batch(batch).findings


def test_a_call_repeated_without_end_warns_once_and_escalates_once():
    assert judge(loop(200)).verdicts == [WARNING, CRITICAL]


def test_a_few_repeats_are_quiet():
    assert not judge(loop(3)).findings


def test_the_finding_reads_as_a_sentence():
    assert judge(loop(5)).findings[0]["summary"] == (
        "search returned the same result 4 times for the same call; 300 tokens since the last progress"
    )


def test_the_finding_is_resolved_when_progress_resumes():
    trace = loop(6)
    for page in range(4):
        trace.call("read", {"page": page}, f"section {page + 10} of the refund policy")
    assert [event["reason"] for event in judge(trace).named("resolved")] == ["progress"]


def test_the_finding_is_resolved_when_the_run_ends():
    assert [event["reason"] for event in judge(loop(6)).named("resolved")] == ["ended"]


@pytest.mark.parametrize("period", [2, 3, 5, 8])
def test_cycles_of_any_short_period_are_found(period):
    trace = repeated(period * 3 + 4, lambda n: f"tool_{n % period}", {}, lambda n: f"a report on part {n % period}")
    assert judge(trace).verdicts[0] == WARNING


@pytest.mark.parametrize("result", [None, "__REDACTED__", "<elided>", "[REDACTED]", '{"rows": [{"id": 1, "na'])
def test_missing_redacted_or_cut_content_is_not_unchanged(result):
    assert not judge(repeated(15, "search", "__REDACTED__", result)).findings


def test_text_cut_at_the_senders_length_limit_is_unknown():
    trace = repeated(15, "search", {"query": "x"}, "r" * 77)
    assert judge(trace).findings
    assert not judge(trace, content={"length_limit": 77}).findings


def test_a_reported_state_overrides_the_result():
    moving, stuck = Trace(), Trace()
    for number in range(8):
        moving.call("append", {"line": "x"}, "ok", state=f"digest-{number}")
        stuck.call("edit", {"patch": number}, f"applied patch {number}", state="digest")
    assert not judge(moving).findings
    assert judge(stuck).findings[0]["evidence"]["kind"] == "same_state"


def test_each_new_user_turn_is_new_information():
    trace = Trace()
    for number in range(12):
        trace.call("get_balance", {}, "Your balance is 40 euros", user=f"And now, what about {chr(97 + number) * 4}?")
    assert not judge(trace).findings


def test_a_message_that_differs_only_in_a_number_earns_patience_but_not_endless():
    def asked(times):
        trace = Trace()
        for number in range(times):
            trace.call("get_balance", {}, "Your balance is 40 euros", user=f"And now, question {number}?")
        return judge(trace).findings

    assert not asked(20)
    assert asked(40)


def test_a_request_that_is_only_restated_is_not_a_new_turn():
    assert judge(repeated(8, "get_balance", {}, "Your balance is 40 euros", user="What is my balance?")).findings


def test_a_parallel_batch_is_one_attempt():
    trace = Trace()
    trace.batch(*[("fetch", {"id": 1}, "Error: no access to this record")] * 12)
    assert not judge(trace).findings


def test_an_echoed_argument_is_not_progress():
    query = "refund policy {}".format
    trace = repeated(
        8, "search", lambda n: {"query": query("please " * n)}, lambda n: f"No results for {query('please ' * n)}"
    )
    assert judge(trace).findings


@pytest.mark.parametrize(
    "answer", ["No article matches.", "No documents found", "0 results", "Found no pages.", "No rows were returned"]
)
def test_a_search_that_changes_a_word_and_finds_none_of_something_is_reworded(answer):
    trace = Trace()
    for number, word in enumerate(["details", "info", "rules", "terms", "help", "summary", "overview"]):
        request = None if number else "Can I get my money back?"
        trace.call("search", {"query": f"refund policy {word}"}, answer, user=request)
    assert judge(trace).verdicts == [WARNING]


def invented_names(count):
    chance = random.Random(1)

    def word():
        return "".join(chance.choice("bcdfgklmnprst") + chance.choice("aeiou") for _ in range(3)).title()

    return [f"{word()} {word()} Ltd" for _ in range(count)]


def test_a_check_that_finds_no_faults_after_each_edit_is_quiet():
    trace = Trace()
    for number, name in enumerate(invented_names(20)):
        path = f"{name.split()[0]}.py"
        trace.call("write", {"path": path, "text": f"NAME = {name!r}"}, "Saved", user=None if number else "Port it.")
        trace.call("lint", {"path": path}, "No issues found")
    assert not judge(trace).findings


@pytest.mark.parametrize("answer", ["No match", "No sanctions found"])
@pytest.mark.parametrize("listed_by", ["user", "tool"])
def test_work_through_a_list_that_is_too_long_to_remember_is_quiet(listed_by, answer):
    names = invented_names(300)
    trace = Trace()
    if listed_by == "user":
        trace.call("sign_in", {}, "Welcome", user=f"Screen each of these: {', '.join(names)}")
    else:
        trace.call("list_customers", {}, ", ".join(names), user="Screen each of our customers.")
    for name in names:
        trace.call("screen", {"name": name}, answer)
    assert not judge(trace).findings


def random_id(number):
    return str(uuid.UUID(int=random.Random(number).getrandbits(128)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("pull_request_id", lambda number: 4_100 + 7 * number),
        ("request_id", lambda number: f"REQ-{100 + number}"),
        ("requestId", random_id),
        ("call_id", random_id),
        ("trace_id", random_id),
        ("timestamp", lambda number: f"2026-03-04T{number:02}:00:00Z"),
        ("start_timestamp", lambda number: 1_790_000_000 + 3_600 * number),
        ("nonce", lambda number: 200 + number),
        ("annonce_id", random_id),
        ("url", lambda number: f"https://example.com/markers?ts={30 * number}"),
    ],
)
@pytest.mark.parametrize("answer", ["ok", {"status": "approved"}])
def test_an_argument_that_may_name_the_work_counts_whatever_it_is_called(name, value, answer):
    trace = Trace()
    trace.model("On it.", user="Yes, do all of those.")
    for number in range(24):
        trace.call("approve", {"project": "shop", name: value(number)}, answer)
    assert not judge(trace).findings


@pytest.mark.parametrize(
    ("name", "answer", "error"),
    [
        ("idempotency_key", "ok", None),
        ("Idempotency-Token", "ok", None),
        ("nonce", "ok", None),
        ("clientNonce", "ok", None),
        ("request_id", "The amount is over the limit", "ValueError"),
        ("request_id", "No results found", None),
        ("ref", "No results found", None),
    ],
)
def test_a_call_that_is_sent_again_under_a_new_label_is_found(name, answer, error):
    trace = Trace()
    trace.model("On it.", user="Refund my order.")
    for number in range(8):
        trace.call("refund", {"order": 17, name: random_id(number)}, answer, error=error)
    assert judge(trace).findings


def test_ids_that_short_results_listed_are_not_guesses():
    trace = Trace()
    trace.model("On it.", user="Check each of this week's uploads for viruses.")
    for day in range(7):
        ids = [random_id(4 * day + number) for number in range(4)]
        trace.call("uploads", {"day": day}, {"ids": ids, "by": invented_names(7)[day]})
    for number in range(28):
        trace.call("find_viruses", {"upload": random_id(number)}, "No results found")
    assert not judge(trace).findings


@pytest.mark.parametrize("detail", [f"as {random_id(1)}", "at 2026-03-04T10:00:00Z", "in 950 ms"])
def test_an_id_or_a_time_states_no_total_for_batches_to_count_towards(detail):
    trace = Trace()
    trace.call("connect", {}, f"Connected {detail}")
    for _ in range(20):
        trace.call("purge", {"limit": 10}, "Deleted 10 rows")
    assert judge(trace).findings


def test_guesses_after_a_long_result_that_listed_none_of_them_are_found():
    names = invented_names(320)
    trace = Trace()
    trace.call("list_customers", {}, ", ".join(names[20:]), user="Find the customer who wrote to us.")
    for name in names[:20]:
        trace.call("look_up", {"name": name}, "No match")
    assert judge(trace).findings


def test_paced_waiting_gets_more_patience_but_not_endless():
    def polls(times):
        trace = Trace()
        for _ in range(times):
            trace.call("job_status", {"id": 7}, {"status": "pending"})
            trace.wait(20)
        return judge(trace).verdicts

    assert polls(25) == []
    assert polls(200) == [WARNING, CRITICAL]


def test_sub_agents_are_judged_apart():
    trace = Trace()
    for number in range(10):
        with trace.agent("researcher"):
            trace.call("read_guide", {}, "Cite every source and keep to one page.")
            trace.model(f"Findings on topic {number}")
    scan = judge(trace)
    assert not scan.findings
    assert scan.run["input_tokens"] == 2_000


@pytest.mark.parametrize(
    "settings",
    [
        {"tools": {"search": {"ignore": True}}},
        {"tools": {"search": {"patience": 5}}},
        {"repetition": {"enabled": False}},
        {"tasks": {"agent": {"repetition": {"warn_after": 20, "critical_after": 40}}}},
    ],
    ids=json.dumps,
)
def test_settings_quieten_a_tool_or_a_task_type(settings):
    assert not judge(loop(8), **settings).findings


def test_an_override_leaves_other_task_types_alone():
    assert judge(loop(8), healthy(), tasks={"other": {"repetition": {"enabled": False}}}).findings


@pytest.mark.parametrize("where", [0, 9_000, 500_000, 999_000])
def test_a_change_anywhere_in_a_megabyte_counts(where):
    filler = "lorem ipsum dolor " * 55_556

    def result(change):
        return f"{filler[:where]} row {change} {filler[where:]}"

    assert not judge(repeated(8, "dump", {}, result)).findings
    assert judge(repeated(8, "dump", {}, result(0))).findings


def test_a_status_counts_wherever_it_stands_in_a_long_reply():
    def polls(status):
        trace = Trace()
        for _ in range(10):
            trace.call(
                "job_status", {"id": 7}, {"description": "a long job " * 60, "status": status, "log": "x " * 200}
            )
            trace.wait(5)
        return judge(trace).verdicts

    assert polls("pending") == []
    assert polls("done") == [WARNING]


def failing_builds(times):
    def build(number):
        return f"Build #{310 + number} failed on the second stage of the pipeline: cannot find libssl"

    return repeated(times, "build", {"target": "release"}, build)


def test_a_long_loop_of_weak_repeats_becomes_critical():
    assert judge(failing_builds(150)).verdicts == [WARNING, CRITICAL]


def test_the_same_call_is_called_so_when_its_results_differ_a_little():
    assert "times for the same call" in judge(failing_builds(20)).findings[0]["summary"]


def test_a_request_in_the_words_of_earlier_calls_is_no_echo_if_the_request_before_is_unknown():
    conversation = {"gen_ai.conversation.id": "chat-7"}
    stuck = Trace(attributes=conversation)
    chat = Chat(stuck)
    for _ in range(8):
        chat.use("search", {"query": "refund policy for teams"}, "No article matches.")
    chat.say("I could not find it.")
    following = Trace(start=stuck.now + 3, attributes=conversation)
    Chat(following, "Refund policy for teams?").use("open", {"page": "billing"}, "Teams get refunds within 30 days.")
    assert judge(stuck, following).verdicts == judge(stuck).verdicts == [WARNING]
