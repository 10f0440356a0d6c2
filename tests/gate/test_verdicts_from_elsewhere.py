"""`spinwatch verdict` and `record_evaluation`, each in a process that never saw the run."""

import json

import pytest

from spinwatch.reflections.workflow import Workflow
from tests.support.history import Station
from tests.support.programs import free_address, json_lines, python, spinwatch, until
from tests.support.receiver import Receiver, post
from tests.support.stores import Place
from tests.support.traces import healthy

RECORD = """
import sys, spinwatch
spinwatch.record_evaluation("nightly", passed=False, evaluator_model="claude-opus-4", trace_id=sys.argv[1])
"""
WITH_A_LOGGER = """
import sys
from spinwatch.sdk.logs import logs_module
from importlib import import_module
sdk = logs_module("opentelemetry.sdk")
provider = sdk.LoggerProvider()
exporter = logs_module("opentelemetry.exporter.otlp.proto.http", "log_exporter").OTLPLogExporter(endpoint=sys.argv[2])
provider.add_log_record_processor(import_module(f"{sdk.__name__}.export").SimpleLogRecordProcessor(exporter))
logs_module("opentelemetry").set_logger_provider(provider)
"""
ANN = ("--by", "Ann", "--type", "human")
QUICK = {"server_reorder_seconds": 0.05, "gate_settle_seconds": 0}


def id_of(trace):
    return f"{trace.trace_id:032x}"


def standing(folder):
    book = Workflow(Place(folder).open()).read()
    return [each["trace_id"] for key, each in book.entries.items() if key not in book.withdrawn]


@pytest.fixture
def traces(tmp_path):
    played = [healthy() for _ in range(3)]
    with Station(tmp_path) as station:
        station.play(*played)
    return played


@pytest.fixture
def verdict(tmp_path):
    return lambda *arguments: spinwatch("verdict", *arguments, "--state-dir", tmp_path)


def test_the_command_prints_the_gates_decision_and_its_reason(traces, verdict, tmp_path):
    run = id_of(traces[0])
    own_family = verdict(run, "--fail", "--model", "gpt-5")
    assert own_family.stdout.split(None, 1) == ["not_independent", "the judge and the agent are both openai models\n"]
    admitted = verdict(run, "--score", "0.2", "--pass-mark", "0.5", *ANN)
    assert ("the evaluator is a person" in admitted.stdout, standing(tmp_path)) == (True, [run])
    answer = json.loads(verdict(run, "--pass", *ANN, "--json").stdout)
    assert (answer["reason"], answer["change"], standing(tmp_path)) == ("passed", "withdrawn", [])
    assert answer["entry_id"][:10] in admitted.stdout


def test_an_evaluators_type_is_declared_and_never_read_from_its_name(traces, verdict, tmp_path):
    givers = ["Claude Monet,", "ann@example.com,", "review-bot,human"]
    rows = [f"{id_of(trace)},fail,{giver}" for trace, giver in zip(traces, givers, strict=True)]
    (tmp_path / "verdicts.csv").write_text("\n".join(["trace_id,verdict,evaluator,type", *rows]))
    done = verdict("--file", tmp_path / "verdicts.csv", "--json")
    assert [each["fate"] for each in json_lines(done.stdout)] == ["no_type", "no_type", "taken"]
    assert (done.returncode, done.stderr.count("--type"), standing(tmp_path)) == (1, 2, [id_of(traces[2])])
    (tmp_path / "own.toml").write_text('[evaluators.overall]\ntype = "human"')
    verdict("--file", tmp_path / "verdicts.csv", "--config", tmp_path / "own.toml")
    assert len(standing(tmp_path)) == 3


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["f" * 32, "--fail", *ANN], 1, "no such run is in the history"),
        (["f" * 8, "--fail", *ANN], 1, "a whole trace id has 32"),
        (["RUN", "--score", "0.1", *ANN], 1, "a score needs --pass-mark"),
        (["RUN", "--fail", "--by", "Ann"], 1, "give --type"),
        (["f" * 32, "--fail", "--by", "Ann"], 1, "give --type"),
        (["RUN", "--fail"], 2, "say who gives the verdict"),
        (["RUN", "--fail", "--pass", *ANN], 2, "one of --pass, --fail and --score"),
        (["yesterday", "--fail", *ANN], 2, "not a trace id"),
        (["RUN", "--file", "x.csv"], 2, "--file takes the place"),
    ],
)
def test_a_verdict_that_cannot_be_used_is_refused_with_its_cause(traces, verdict, arguments, status, cause):
    done = verdict(*(id_of(traces[0]) if each == "RUN" else each for each in arguments))
    assert (done.returncode, cause in done.stderr, done.stdout) == (status, True, "")


def test_importing_twice_changes_nothing_even_after_a_correction(traces, verdict, tmp_path):
    first, second, third = map(id_of, traces)
    rows = [f"{first},fail", f"{second},fail", f"{third},fail", f"{third},pass", f"{'f' * 32},fail", "oops,fail"]
    file = tmp_path / "verdicts.csv"
    file.write_text("\n".join(["trace_id,verdict", *rows]))
    once = verdict("--file", file, *ANN)
    assert (once.returncode, standing(tmp_path)) == (1, [first, second])
    assert [f"line {number}: " in once.stderr for number in range(2, 8)] == [False] * 4 + [True] * 2
    assert "4 verdicts taken, 0 taken before, 2 not usable; entries: 2 new, 0 withdrawn" in once.stderr
    verdict(second, "--pass", *ANN)
    before = (tmp_path / "journal.sqlite3").read_bytes()
    twice = verdict("--file", file, *ANN, "--json")
    assert [each["fate"] for each in json_lines(twice.stdout)] == ["known"] * 4 + ["unknown_run"]
    assert (standing(tmp_path), (tmp_path / "journal.sqlite3").read_bytes()) == ([first], before)


def test_an_annotation_of_phoenix_finds_its_run_by_the_span_alone(traces, verdict, tmp_path):
    rows = (
        {
            "span_id": f"{span_id:016x}",
            "name": "correctness",
            "annotator_kind": "HUMAN",
            "result": {"label": "incorrect"},
        }
        for span_id in (traces[0].root_id, traces[1].steps[-1].span_id)
    )
    (tmp_path / "annotations.json").write_text(json.dumps({"data": list(rows), "next_cursor": None}))
    assert verdict(tmp_path / "annotations.json").returncode == 0
    assert standing(tmp_path) == [id_of(traces[0]), id_of(traces[1])]


def test_record_evaluation_writes_to_the_state_folder_and_says_what_it_could_not(traces, tmp_path):
    assert python(RECORD, id_of(traces[0]), SPINWATCH_STATE_DIR=str(tmp_path)).stderr == ""
    assert standing(tmp_path) == [id_of(traces[0])]
    assert "no such run" in python(RECORD, "f" * 32, SPINWATCH_STATE_DIR=str(tmp_path)).stderr
    assert "not a trace id" in python(RECORD, "nonsense", SPINWATCH_STATE_DIR=str(tmp_path)).stderr
    assert "nowhere to send" in python(RECORD, "f" * 32, cwd=tmp_path).stderr


def test_record_evaluation_goes_through_a_processor_of_another_life(traces, tmp_path):
    installed = """
import spinwatch
from opentelemetry.sdk.trace import TracerProvider
spinwatch.install(provider := TracerProvider(), exporters=[])
"""
    assert python(installed + RECORD, id_of(traces[0]), SPINWATCH_STATE_DIR=str(tmp_path)).stderr == ""
    assert "not known here" in python(installed + RECORD, "f" * 32, SPINWATCH_STATE_DIR=str(tmp_path)).stderr
    assert standing(tmp_path) == [id_of(traces[0])]


def test_receivers_that_share_a_state_folder_each_find_the_others_runs(tmp_path):
    trace = healthy()
    shared = {"state_dir": tmp_path / "state", **QUICK}
    with Receiver(tmp_path / "a", **shared) as first, Receiver(tmp_path / "b", **shared) as second:
        post(first.http, trace.spans)
        until(lambda: Place(tmp_path / "state").run(trace.trace_id))
        python(WITH_A_LOGGER + RECORD, id_of(trace), f"http://{second.http}/v1/logs")
        (entry,) = until(lambda: second.events)
    assert (entry["trace_id"], first.events) == (id_of(trace), [])


def test_receivers_with_folders_of_their_own_are_asked_in_turn(tmp_path):
    traces = [healthy(), healthy()]
    file = tmp_path / "verdicts.csv"
    rows = [f"{run},fail,Ann,human" for run in [*map(id_of, traces), "f" * 32]]
    file.write_text("\n".join(["trace_id,verdict,by,type", *rows]))
    tokens = {"server_token": "secret", "view_token": "people"}
    with (
        Receiver(tmp_path / "a", state_dir=tmp_path / "a", **tokens, **QUICK) as first,
        Receiver(tmp_path / "b", state_dir=tmp_path / "b", **tokens, **QUICK) as second,
    ):
        for receiver, trace in zip((first, second), traces, strict=True):
            post(receiver.http, trace.spans, Authorization="Bearer secret")
            until(lambda receiver=receiver: receiver.total("gate_decisions_total"))
        down = free_address()
        asked = "verdict", "--file", file, "--receiver", down, "--receiver", first.http, "--receiver", second.http
        refused = spinwatch(*asked, SPINWATCH_VIEW_TOKEN="secret")
        assert (refused.returncode, "SPINWATCH_VIEW_TOKEN" in refused.stderr) == (2, True)
        done = spinwatch(*asked, "--json", SPINWATCH_VIEW_TOKEN="people")
        assert [each["reason"] for each in json_lines(done.stdout)] == ["admitted", "admitted", None]
        assert f"the receiver at {down}" in done.stderr
        for receiver, trace in zip((first, second), traces, strict=True):
            assert [each["trace_id"] for each in until(lambda receiver=receiver: receiver.events)] == [id_of(trace)]
        until(lambda: second.total("dropped_total", reason="unmatched_evaluation") == 1)
        assert first.total("dropped_total", reason="unmatched_evaluation") == 0


def test_a_receiver_with_no_history_says_so(tmp_path):
    with Receiver(tmp_path) as receiver:
        done = spinwatch("verdict", "f" * 32, "--fail", *ANN, "--receiver", receiver.http)
    assert (done.returncode, "start it with --state-dir" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("column", "cell", "options", "reason"),
    [
        ("authored_by_agent", "", (), "not_independent"),
        ("authored_by_agent", "FALSE", (), "admitted"),
        ("authored_by_agent", "TRUE", ("--held-out",), "not_independent"),
        ("held_out", "yes", (), "admitted"),
        ("held_out", "no", ("--held-out",), "not_independent"),
        ("held_out", "", ("--held-out",), "admitted"),
    ],
)
def test_a_column_or_a_flag_declares_who_wrote_a_check(verdict, tmp_path, column, cell, options, reason):
    trace = healthy()
    trace.call("write_file", {"path": "total.py"}, "Saved.")
    with Station(tmp_path) as station:
        station.play(trace)
    (tmp_path / "ci.csv").write_text(f"trace_id,verdict,type,{column}\n{id_of(trace)},fail,code,{cell}")
    assert json.loads(verdict("--file", tmp_path / "ci.csv", *options, "--json").stdout)["reason"] == reason
