"""One generator for each kind of healthy run that looks like a loop."""

import json

from tests.support.chat import Chat


def polling_with_progress(w):
    job, unit, total = w.id(), w.pick("rows_done", "processed", w.symbol()), w.number(5_000, 500_000)
    for number in range(16):
        done = number * total // 16 + w.number(0, 99)
        forms = (
            {"state": "running", unit: done, "total": total},
            f"{done} / {total}",
            f"{100 * done // total}%",
            {unit: done},
        )
        w.use("status", {"job": job}, forms[w.fixed("form", 0, 1, 2, 3)])
        w.pause(w.fixed("pause", 1, 5, 15))


def polling_that_waits_and_succeeds(w):
    job = w.id()
    for _ in range(8):
        w.use("status", {"job": job}, w.phrase("waiting"))
        w.pause(w.fixed("pause", 20, 45, 90))
    w.use("status", {"job": job}, w.sentence())


def watching_a_log_from_the_shell(w):
    log, line = w.path(), w.sentence()
    for number in range(14):
        line = w.sentence() if number % 5 == 0 else line
        seconds = w.fixed("pause", 30, 60, 120)
        w.shell(f"sleep {seconds} && tail -1 {log}", line, seconds=seconds + 0.1)


def numeric_pagination(w):
    for page in range(1, 15):
        rows = [{"meter": 15 * page + row, "kwh": w.number(100, 9_999) / 10} for row in range(w.fixed("rows", 3, 15))]
        w.use("list", {w.fixed("key", "page", "offset", "p"): page}, {"page": page, "rows": rows})


def fresh_grids_of_digits(w):
    for _ in range(30):
        grid = [[w.number(0, w.fixed("top", 1, 9)) for _ in range(20)] for _ in range(20)]
        w.use(
            "read",
            {"file": w.path()},
            grid if w.fixed("json", 0, 1) else "\n".join(" ".join(map(str, row)) for row in grid),
        )


def batch_writes_that_all_succeed(w):
    names, template = w.names(16), w.code(w.number(1, 12))
    w.use("list", {}, names)
    for name in names:
        w.use("write", {"path": f"conf/{name}.yaml", "text": f"name: {name}\n{template}"}, w.phrase("receipt"))


def templated_replies(w):
    tickets, before, after = {w.number(1_000, 9_999): w.word() for _ in range(12)}, w.sentence(), w.sentence()
    w.use("list", {}, tickets)
    for ticket, thing in tickets.items():
        reply = {"ticket": ticket, "text": f"{before} {thing} {after}"}
        w.use("reply", reply, w.phrase("receipt"), saying=w.fixed("remark", w.sentence(6)))


def transient_errors_and_then_success(w):
    query = {"query": w.sentence(4)}
    for attempt in range(w.number(4, 6)):
        w.use("search", query, w.phrase("throttled"), failed=True)
        w.pause(2 ** (attempt + 1))
    w.use("search", query, w.prose())


def backing_off_from_the_provider(w):
    for attempt in range(7):
        w.chat.be_refused(f"{w.phrase('throttled')} ({w.id()})", "429")
        w.trace.wait(2**attempt * w.random.uniform(1, 1.2))
    w.chat.say(w.prose())


def failing_tests_that_fall(w):
    failing, path = [w.symbol() for _ in range(9)], w.path()
    while failing:
        w.shell("pytest", w.test_report(failing), failed=True, saying=w.fixed("remark", w.sentence(5)))
        w.edit(path, f"{failing[-1]} = 0", f"{failing.pop()} = {w.number(1, 99)}")


def debugging_with_long_commands(w):
    folder, script, banner = f"/home/dev/{w.symbol()}/{w.symbol()}", w.code(15), w.code(w.pick(1, 10))
    for _ in range(12):
        script += f"\n{w.code(w.number(1, 4))}"
        w.shell(
            f"cd {folder} && cat > debug.py <<'EOF'\n{script}\nEOF", w.fixed("silence", "", "Exit code: 0\nOutput:")
        )
        report = f"{banner}\n{w.pick('ValueError', 'KeyError')}: {w.symbol()}"
        w.shell(f"cd {folder} && python debug.py", report, failed=True)


def looking_into_one_red_test(w):
    failing = [w.symbol()]
    for _ in range(6):
        w.shell("pytest", w.test_report(failing), failed=True)
        w.look_around(w.number(2, 6))
    w.edit(w.path(), w.code(1), w.code(1))
    w.shell("pytest", w.test_report([]))


def one_slip_made_now_and_then(w):
    for _ in range(8):
        path = w.path()
        w.use("edit", {"path": path, "old": w.code(1), "new": w.code(1)}, w.phrase("refusal"), failed=True)
        w.use("read", {"path": path}, w.code(20))
        w.edit(path, w.code(1), w.code(1))


def commands_as_text_with_results_in_the_users_role(w):
    for number in range(20):
        w.chat.say(f"{w.sentence()}\n```bash\ncd /testbed && sed -i 's/{w.symbol()}/{w.symbol()}/' {w.path()}\n```")
        output = "" if number % 4 else w.code(5)
        w.chat.hear(f"<returncode>0</returncode>\n<output>\n{output}</output>")


def scores_that_climb(w):
    for number in range(9):
        w.use("submit", {"text": w.prose(4)}, w.phrase("receipt"))
        w.trace.score("quality", score=0.45 + 0.055 * number, mark=0.88)


def scores_that_zigzag_upward(w):
    for number in range(12):
        w.use("submit", {"text": w.prose(4)}, w.phrase("receipt"))
        w.trace.score("quality", score=0.45 + 0.04 * number - number % 2 * w.random.uniform(0.06, 0.12), mark=0.9)


def different_items_that_are_each_graded(w):
    names, passing = w.names(12), w.pick(True, False)
    w.use("list", {}, names)
    for name in names:
        w.use("grade", {"name": name}, {"name": name, "finding": w.sentence(4)})
        w.trace.score("quality", score=w.number(*((92, 95) if passing else (55, 75))) / 100, mark=0.9)


def sub_agents_that_read_the_same_guide(w):
    start, guide = w.trace.now, w.prose()
    for number in range(8):
        w.trace.now = start + number / 10 if w.fixed("side by side", 0, 1) else w.trace.now
        with w.trace.agent(w.fixed("name", w.symbol())):
            chat = Chat(w.trace, w.sentence())
            w.use("read", {"name": "guide"}, guide, chat=chat)
            w.use("write", {"page": w.word(), "text": w.prose(3)}, w.phrase("receipt"), chat=chat)
            chat.say(w.sentence())


def the_same_specialist_for_each_batch(w):
    order, reply, name = w.sentence(), w.sentence(), w.symbol()
    call = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": w.tool("dispatch"),
        "gen_ai.tool.call.arguments": json.dumps({"task": order}),
        "gen_ai.tool.call.result": reply,
    }
    for _ in range(8):
        w.chat.ask_for(w.tool("dispatch"), {"task": order})
        with w.trace.inside("execute_tool", call), w.trace.agent(name):
            chat, files = Chat(w.trace, order), [w.path() for _ in range(3)]
            w.use("list", {"folder": "inbox"}, files, chat=chat)
            w.use("move", {"files": files}, w.phrase("receipt"), chat=chat)
        w.chat.history.append({"role": "tool", "parts": [{"type": "tool_call_response", "response": reply}]})


def one_mistake_in_a_parallel_batch(w):
    names = w.names(8)
    w.trace.batch(*[(w.tool("read"), {"name": name, "month": "Feb"}, w.phrase("invalid", "Feb")) for name in names])
    w.trace.batch(*[(w.tool("read"), {"name": name, "month": 2}, w.sentence()) for name in names])


def a_task_type_that_is_always_expensive(w):
    for _ in range(22):
        w.new_run(w.sentence(), after=5)
        w.use("read", {"name": w.word()}, w.sentence(), tokens=w.number(80_000, 120_000))


def paging_a_calendar_shown_in_the_prompt(w):
    goal, page = w.sentence(), w.prose(w.pick(1, 8))
    for number in range(10):
        heading = w.word() if w.fixed("named months", 0, 1) else 3 + number
        w.use("click", {"index": 18}, w.phrase("receipt"), chat=Chat(w.trace, f"{goal}\n<h2>{heading}</h2>\n{page}"))


def scrolling_with_screenshots(w):
    for _ in range(12):
        w.use("scroll", {"coordinate": [640, 400]}, w.picture(), bare=True, saying=w.fixed("remark", w.sentence(4)))


def a_snapshot_after_each_field(w):
    page = [f"uid=1_{number} link {w.word()}" for number in range(w.pick(20, 90))]
    for number in range(10):
        w.use("fill", {"uid": f"1_{number}", "value": (value := w.word())}, w.phrase("receipt"))
        page[number] += f' value="{value}"'
        w.use("snapshot", {}, "\n".join(page))


def heartbeats_with_nothing_to_do(w):
    order, answer, reply = w.sentence(), w.pick({"alarms": []}, w.sentence()), w.sentence(5)
    for _ in range(12):
        w.new_run(
            w.fixed("stamp", "", "[{}] ").format(w.clock()) + order,
            after=w.fixed("period", 60, 120, 280),
            conversation="main",
        )
        w.use("alarms", {}, answer)
        w.chat.say(reply)


def a_long_session_on_a_cached_prompt(w):
    usage = {"tokens": 110_000, "gen_ai.usage.cache_read.input_tokens": 106_000}
    for _ in range(36):
        w.use("read", {"path": w.path()}, w.code(3), **usage)


def draining_a_buffer(w):
    for number in range(14):
        w.use("read", {"session": 1}, {"output": w.code(w.fixed("lines", 1, 25)), "unread": 14 - number})


def rereading_once_after_compaction(w):
    files = {w.path(): w.code(30) for _ in range(5)}
    for _ in range(2):
        for path, text in files.items():
            w.use("read", {"path": path}, text)
        Chat(w.trace, w.fixed("order", w.sentence())).say(summary := w.prose(4))
        w.chat = Chat(w.trace, summary)
    for path in files:
        w.edit(path, w.code(1), w.code(1))


def repeating_as_often_as_asked(w):
    count, clip = w.number(6, 10), {"clip": w.word()}
    for number in range(1, count + 1):
        counted = w.fixed("form", "{}/{}", "{} of {}" if w.language == "en" else "({} / {})").format(number, count)
        w.use("append", clip, w.phrase("receipt"), saying=f"{w.fixed('noun', w.word())} {counted}")


def one_setup_call_in_every_turn(w):
    profile, history = w.prose(2), []
    for _ in range(9):
        w.new_run(None, after=w.number(3, 40), conversation="main")
        w.chat.history = history
        w.chat.hear(w.sentence(w.number(4, 12)))
        w.use("profile", {"user": "current"}, profile)
        w.chat.say(w.sentence())


def one_prompt_for_each_next_record(w):
    order, reply = w.sentence(5), w.sentence(6)
    for number in range(12):
        w.new_run(order, after=w.fixed("delay", 1, 6), conversation="main")
        claim = w.fixed("form", "CL-{}", "{}").format(7_300 + number)
        w.use("take", {}, {"claim": claim, "amount": w.number(10, 900)} | w.fixed("more", {}, {"depot": w.word()}))
        w.use("approve", {"claim": claim}, w.phrase("receipt"))
        w.chat.say(reply)


def useful_commands_that_exit_nonzero(w):
    for _ in range(10):
        name, setting = w.symbol(), w.symbol()
        difference = f"{w.number(1, 90)}c\n< {setting} {w.number(1, 99)}\n---\n> {setting} {w.symbol()}\n[exit code 1]"
        w.shell(f"diff old/{name}.conf new/{name}.conf", difference, failed=True)


def research_with_recurring_hits(w):
    subject, usual = w.sentence(3)[:-1], [{"snippet": w.sentence(14)} for _ in range(2)]
    for _ in range(10):
        w.use("search", {"query": f"{subject} {w.sentence(2)[:-1]}"}, [*usual, {"snippet": w.sentence(14)}])


def names_that_the_user_listed(w):
    names = w.names(10)
    if w.pick(True, False):
        w.chat = Chat(w.trace, f"{w.sentence()} {', '.join(names)}")
    else:
        w.use("list", {}, names)
    for name in names:
        answer = w.fixed("empty", [], {"hits": []}, None)
        answer = w.phrase("nothing", name) if answer is None else answer
        w.use("search", {"query": name}, answer, failed=isinstance(answer, str) and w.fixed("as an error", 0, 1))


def one_long_reply_of_similar_rows(w):
    row = w.sentence(8)
    w.chat.say("\n".join(f"| {number} | {row} |" for number in range(300)))


def rewriting_a_long_file_near_its_end(w):
    path, text = w.path(), w.code(80)
    for _ in range(10):
        text += f"\n{w.code(3)}"
        w.use("write", {"path": path, "content": text}, w.phrase("receipt"))


def many_edits_and_one_undo(w):
    path, lines = w.path(), [w.code(1) for _ in range(20)]
    w.use("read", {"path": path}, "\n".join(lines))
    for number, line in enumerate(lines):
        w.edit(path, line, f"{line}  # typed")
        if number == 11:
            w.edit(path, f"{line}  # typed", line)
        if number % 5 == 4:
            w.shell(f"mypy {path}", "Success: no issues found in 1 source file")


def writing_running_and_fixing_each_stage(w):
    path, banner, made = w.path(), w.prose(2, "\n"), []
    for _ in range(5):
        w.use("write", {"path": path, "content": w.code(4)}, w.phrase("receipt"))
        w.shell(
            f"python {path}",
            f"{banner}\nNameError: name '{w.symbol()}' is not defined\n{w.fixed('end', '', 'Quit')}",
            failed=True,
        )
        w.edit(path, w.symbol(), w.symbol())
        w.shell(f"python {path}", banner)
        made.append(w.symbol())
        w.shell("ls out", "\n".join(made))


def sampling_a_judge_in_sequence(w):
    question, answer = w.prose(3), w.sentence(12)
    for number in range(7):
        Chat(w.trace, question).say(w.reworded(answer) if number % 2 else answer)


def deleting_in_batches(w):
    table, size = w.symbol(), w.pick(500, 1_000)
    w.use("sql", {"sql": f"SELECT COUNT(*) FROM {table}"}, [[9 * size + 400]])
    for _ in range(9):
        w.use(
            "sql",
            {"sql": f"DELETE FROM {table} LIMIT {size}"},
            w.fixed("form", f"{size} rows affected", {"deleted": size}),
        )


def the_same_green_checks_after_each_edit(w):
    for _ in range(12):
        w.edit(w.path(), w.code(1), w.code(w.number(1, 5)))
        w.shell("ruff check .", "All checks passed!")
        w.shell("pytest -q", w.test_report([]))


def looking_at_each_edit_in_its_place(w):
    path, lines = w.path(), [w.code(1) for _ in range(200)]
    w.shell(f"cat {path}", "\n".join(lines))
    for _ in range(12):
        first = w.number(0, 150)
        w.edit(path, lines[first + 45], w.code(2))
        for start in (first, first + 5):
            w.shell(f"sed -n '{start},{start + 30}p' {path}", "\n".join(lines[start : start + 30]))


def silent_commands_with_a_long_receipt(w):
    folder = f"/home/dev/{w.symbol()}/{w.symbol()}"
    for _ in range(16):
        command = w.pick(f"sed -i 's/{w.symbol()}/{w.symbol()}/'", "git add", "chmod +x", "touch")
        receipt = f"Chunk ID: {w.id()}\nWall time: 0.{w.number(1, 999)} seconds\nProcess exited with code 0\nOutput:"
        w.shell(f"cd {folder} && {command} {w.path()}", receipt)


def searching_code_with_some_misses(w):
    for _ in range(40):
        command = f"rg -n {w.symbol()} {w.fixed('place', 'src', '/home/dev/work/project/src --glob *.py')}"
        if w.number(0, 2):
            w.shell(command, "\n".join(f"{w.path()}:{w.number(1, 400)}:{w.code(1)}" for _ in range(w.number(1, 6))))
        else:
            w.shell(command, w.fixed("silence", "", "Exit code 1"), failed=True, bare=True)
