"""Invented healthy runs that look like loops. Each function plays one into a trace; the labels are model-labelled."""

import json
import random
import uuid

NAMES = [
    "Acme",
    "Globex",
    "Initech",
    "Umbrella",
    "Hooli",
    "Vandelay",
    "Wonka",
    "Stark",
    "Tyrell",
    "Soylent",
    "Cyberdyne",
]
MODULES = ["cart", "billing", "search", "login", "profile", "export", "orders", "stock", "mail", "admin", "reports"]


def fresh_id(seed):
    return str(uuid.UUID(int=random.Random(seed).getrandbits(128)))


def refactoring_with_the_same_green_checks_after_each_edit(trace):
    for number, module in enumerate(MODULES):
        trace.call("edit", {"path": f"{module}.py", "old": "get_user(", "new": "load_user("}, "Edit applied.")
        trace.call("shell", {"command": "ruff check ."}, "All checks passed!")
        trace.call("shell", {"command": "pytest -q"}, f"{'.' * 48}\n48 passed in 1.{number}3s")


def housekeeping_between_real_steps(trace):
    for module in MODULES:
        trace.call("shell", {"command": "cd /srv/app"}, "")
        trace.call("shell", {"command": "git status -s"}, " M settings.py\n?? notes.txt")
        trace.call(
            "shell", {"command": f"cat {module}.py"}, f"class {module.title()}View(Base): uses {len(module)} helpers"
        )


def tuning_where_only_the_timing_moves(trace):
    for number, module in enumerate(MODULES):
        trace.call("edit", {"path": f"{module}.py", "patch": "cache the lookup"}, "ok")
        trace.call("benchmark", {}, f"Processed the sample of 5000 orders in {9.5 - number * 0.7:.1f}s")


def investigating_while_one_test_stays_red(trace):
    for module in MODULES[:7]:
        trace.call("run_tests", {}, "FAILED test_total - AssertionError: 190 != 180")
        trace.call(
            "read", {"path": f"{module}.py"}, f"def total(items): return sum(items) * {len(module)}  # from {module}"
        )
        trace.call("grep", {"pattern": f"{module}_total"}, f"src/views.py line {ord(module[0]) * len(module)} calls it")


def a_planning_tool_with_a_long_fixed_reply(trace):
    reply = "Todos have been modified successfully. " + "Keep using the list to track what is left to do. " * 5
    for number in range(len(MODULES)):
        trace.call("write_todos", {"done": MODULES[:number], "next": MODULES[number]}, reply)


def creating_records_that_return_only_an_id(trace):
    for module in MODULES:
        trace.call("create_issue", {"title": f"Add type hints to the {module} module"}, {"id": fresh_id(module)})


def looking_up_a_list_of_accounts_that_do_not_exist(trace):
    for number in range(14):
        trace.call("get_account", {"id": f"AC-{4100 + number * 7}"}, "Error 404: account not found", error="404")


def screening_companies_with_one_query_template(trace):
    for name in NAMES:
        trace.call("search_court_records", {"query": f"lawsuits against {name} Ltd"}, "No results found.")


def auditing_for_calls_that_are_already_gone(trace):
    for module in MODULES:
        trace.call("grep", {"pattern": f"legacy_{module}", "path": "src"}, "No matches found")


def scrolling_through_a_page(trace):
    for name in NAMES:
        trace.call("scroll", {"direction": "down"}, "Scrolled down.")
        trace.call("snapshot", {}, f"heading: Suppliers. row: {name}, contract until 20{30 + len(name)}")


def draining_a_queue(trace):
    for name in NAMES:
        trace.call("next_message", {}, {"from": name, "text": "Please send the statement."})
        trace.call("acknowledge", {}, {"ok": True})
        trace.call("get_template", {"name": "statement"}, "Dear {name}, your statement is attached. Kind regards.")


def paging_by_opaque_cursor_through_bare_ids(trace):
    for page in range(12):
        ids = [fresh_id(page * 10 + row) for row in range(6)]
        trace.call("list_objects", {"cursor": fresh_id(-page - 1)[:8]}, {"objects": ids, "next": fresh_id(-page - 2)})


def backing_off_from_a_rate_limit(trace):
    for attempt in range(7):
        trace.call("fetch_report", {"id": 7}, "429 Too Many Requests", error="429")
        trace.wait(2**attempt)
    trace.call("fetch_report", {"id": 7}, "Revenue rose 4% in March.")


def backing_off_from_a_dropped_connection(trace):
    for attempt in range(6):
        trace.call("fetch_report", {"id": 7}, "Error: connection reset by peer", error="ECONNRESET")
        trace.wait(2**attempt)
    trace.call("fetch_report", {"id": 7}, "Revenue rose 4% in March.")


def waiting_for_a_rollout_with_a_sleep_tool(trace):
    for _ in range(15):
        trace.call(
            "kubectl", {"args": "rollout status deploy/web"}, "Waiting for deployment web: 2 of 3 replicas available"
        )
        trace.call("sleep", {"seconds": 10}, "Slept for 10 seconds", seconds=10)
    trace.call("kubectl", {"args": "rollout status deploy/web"}, "deployment web successfully rolled out")


def watching_an_inbox_for_a_reply(trace):
    for _ in range(12):
        trace.call("check_inbox", {}, "No new messages.")
        trace.wait(60)
    trace.call("check_inbox", {}, "Ann: approved, go ahead.")


def reading_a_gauge_that_moves(trace):
    for number in range(15):
        trace.call(
            "read_sensor", {"name": "oven"}, {"celsius": 20 + number * 11.5, "at": f"2026-05-01T10:{number:02}:00Z"}
        )


def bisecting_history(trace):
    for number in range(10):
        commit = fresh_id(number).replace("-", "")
        trace.call("shell", {"command": "git bisect bad"}, f"Bisecting: {512 >> number} revisions left\n[{commit}]")
        trace.call("shell", {"command": "./check.sh"}, "FAILED: checksum mismatch", error="exit 1")


def successes_that_mention_errors(trace):
    for module in MODULES:
        trace.call("lint", {"path": f"{module}.py"}, "No lint errors found.")
        trace.call("import_rows", {"table": module}, {"success": True, "error_count": 0, "errors": {}})


def one_command_on_many_files(trace):
    for module in MODULES:
        trace.call("shell", {"command": f"mv {module}.txt archive/"}, {"stdout": "", "stderr": "", "exit_code": 0})
        trace.call("shell", {"command": f"grep -rn old_{module} src"}, "No matches found")


def moderating_comments_that_are_all_fine(trace):
    verdict = {"flagged": False, "categories": {f"{name}_{kind}": False for name in MODULES for kind in "ab"}}
    for module in MODULES:
        trace.call("moderate", {"text": f"the new {module} page is a real help"}, verdict)


def polling_a_long_status_object(trace):
    for _ in range(20):
        trace.call("get_run", {"id": 81}, {"status": "deploying", "jobs": [{"name": name * 9} for name in MODULES]})
        trace.wait(30)


def progress_that_is_a_duration_or_a_time(trace):
    for number in range(1, 13):
        trace.call("transcode", {}, f"Transcoded {number * 30}s of 600s")
    for number in range(1, 13):
        trace.call("backfill", {}, {"rows": 1000, "watermark": f"2025-03-{number:02}T00:00:00Z"})


def top_marks_on_a_scale_of_five(trace):
    for module in MODULES:
        trace.model(f"A note on {module}")
        trace.score("helpfulness", score=5)


def one_prompt_for_many_pictures(trace):
    for name in NAMES:
        parts = [{"type": "text", "content": "Is this an invoice?"}, {"type": "uri", "uri": f"s3://scans/{name}.png"}]
        trace.model(
            "Yes, this document is an invoice.",
            **{"gen_ai.input.messages": json.dumps([{"role": "user", "parts": parts}])},
        )


def walking_down_a_corridor(trace):
    for number in range(12):
        trace.call("move", {"direction": "north"}, f"You are in a corridor at (4, {number}). Exits: north, south.")


def classifying_items_that_get_the_same_label(trace):
    for name in NAMES:
        trace.model("The sentiment of this review is positive.", user=f"Classify: {name} delivered on time.")


def sampling_one_prompt_in_parallel_for_a_vote(trace):
    start = trace.now
    for number in range(10):
        trace.now = start + number / 100
        trace.model("Adding the two legs gives a journey of 42 km.", user="How long is the journey?")


def writing_a_report_section_by_section(trace):
    for module in MODULES:
        text = f"The {module} service met its targets this quarter and needs no further budget."
        trace.call(
            "append_to_report", {"text": text}, {"document": "quarterly-report", "status": "draft", "dirty": True}
        )


def sending_mail_that_is_queued(trace):
    for name in NAMES:
        trace.call("send", {"to": f"{name}@example.com", "body": "Your contract renews in May."}, "Queued for delivery")


def the_same_opening_search_in_each_new_trial(trace):
    for trial, name in enumerate(NAMES[:4]):
        trace.call("search", {"q": "founders of the kettle cartel"}, "The cartel was founded in 1920 by several firms.")
        trace.call("search", {"q": "kettle cartel members"}, "Its members changed often between the wars.")
        trace.call("search", {"q": name}, f"{name} made kettles from {1900 + trial * 7} on.")
        trace.call("lookup", {"term": f"{name} founder"}, f"It was started by a smith in {MODULES[trial]} street.")


def subtasks_that_each_pass_at_the_third_try(trace):
    for module in MODULES[:5]:
        for score in (0.5, 0.4, 1.0):
            trace.model(f"A summary of {module}, which scores {score}")
            trace.score("accuracy", score=score, mark=0.9)


def a_count_of_faults_that_falls(trace):
    for left in (41, 30, 30, 22, 23, 15, 9, 9, 4, 0):
        trace.call("fix", {"batch": trace.now}, "ok")
        trace.score("lint_findings", score=left)


def rereading_the_plan_between_real_steps(trace):
    plan = "Plan: move each module to the new client, keep its public names, and run its tests afterwards. " * 3
    for module in MODULES:
        trace.call("read", {"path": "PLAN.md"}, plan)
        trace.call("read", {"path": f"{module}.py"}, f"class {module.title()}View(Base): uses {len(module)} helpers")


def commands_written_as_text_that_all_get_one_answer(trace):
    for number, module in enumerate(MODULES):
        trace.model(f"Next file.\nmv {module}.txt archive/", user="(exit 0, no output)", tokens=100 + 50 * number)
