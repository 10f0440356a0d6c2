"""One generator for each kind of loop. A run ends at the last step by which it should have been reported."""

from itertools import cycle

from tests.support.chat import Chat


def the_same_search(w):
    w.begin()
    query, hits = w.word(), w.prose(w.pick(1, 3, 12))
    for _ in range(6):
        w.use("search", {"query": query}, hits)


def a_rerun_with_volatile_output(w):
    w.begin()
    failing = [w.symbol()]
    for _ in range(6):
        w.shell("pytest -q", w.test_report(failing), failed=True)


def a_rejected_request_under_fresh_ids(w):
    w.begin()
    key, order = w.pick("idempotency_key", "nonce", "ref"), w.number(1_000, 9_999)
    for _ in range(6):
        w.use("refund", {"order": order, key: w.id()}, f"{w.phrase('refusal')} ({w.id()})", failed=True)


def reworded_queries(w):
    w.begin()
    hits = [{"title": w.word(), "snippet": w.sentence(14)} for _ in range(w.number(2, 5))]
    for query in w.in_turn("asking", 6, w.sentence(3)[:-1]):
        w.use("search", {"query": query}, w.random.sample(hits, len(hits)) if w.fixed("shuffles", 0, 1) else hits)


def reworded_queries_that_find_nothing(w):
    w.begin()
    for query in w.in_turn("asking", 7, w.sentence(3)[:-1]):
        w.use("search", {"query": query}, w.fixed("empty", [], {"hits": []}, None) or w.phrase("nothing", query))


def an_edit_that_never_applies(w):
    w.begin()
    path, text, edit, failing = w.path(), w.code(12), w.code(1), [w.symbol()]
    for _ in range(5):
        w.use("read", {"path": path}, text)
        w.use("edit", {"path": path, "new": edit}, w.phrase("nothing", "old_text"), failed=True)
        w.shell("pytest", w.test_report(failing), failed=True)


def an_edit_and_its_revert(w):
    w.begin()
    path, lines, tests = w.path(), [w.code(1), w.code(1)], [w.symbol(), w.symbol()]
    for number in range(8):
        w.edit(path, lines[number % 2], lines[1 - number % 2])
        w.shell("pytest", w.test_report([tests[number % 2]]), failed=True)


def a_growing_argument(w):
    w.begin()
    folder, error = w.symbol(), f"ModuleNotFoundError: No module named '{w.symbol()}'"
    for number in range(1, 7):
        w.shell(f"PYTHONPATH={f'./{folder}:' * number} python main.py", error, failed=True)


def a_repeated_parallel_batch(w):
    w.begin()
    documents = [(w.tool("read"), {"name": name}, w.prose(2)) for name in w.names(w.number(2, 4))]
    for _ in range(6):
        w.trace.batch(
            *[(tool, name, w.wrapped(text)) for tool, name, text in w.random.sample(documents, len(documents))]
        )


def scores_that_hover(w):
    for score in (0.5, 0.65, 0.84, *(w.number(78, 83) / 100 for _ in range(7))):
        w.use("submit", {"text": w.prose(4)}, w.phrase("receipt"))
        w.trace.score(w.fixed("check", w.symbol()), score=score, mark=0.9)


def a_restated_plan(w):
    w.begin()
    plan = w.sentence(24)
    for _ in range(6):
        w.chat.say(w.reworded(plan))


def a_run_far_above_its_history(w):
    for _ in range(25):
        w.new_run(w.sentence(), after=5)
        w.look_around(2)
    w.onset = len(w.spans)
    w.new_run(w.sentence(), after=5)
    w.look_around(16)


def a_hand_off_with_fresh_reasons(w):
    agents = [w.symbol(), w.symbol()]
    for number in range(8):
        with w.trace.agent(agents[number % 2]):
            w.use("transfer", {"to": agents[1 - number % 2], "reason": w.sentence()}, w.phrase("receipt"))


def agents_that_trade_thanks(w):
    chats = {w.symbol(): Chat(w.trace), w.symbol(): Chat(w.trace)}
    heard = w.sentence()
    w.onset = 2
    for name, line in zip(cycle(chats), [w.prose(2), w.sentence(), *w.in_turn("thanks", 10)]):
        with w.trace.agent(name):
            chats[name].hear(heard).say(line)
        heard = line


def woken_by_its_own_comment(w):
    ticket, title, opening, done, heard = w.number(10, 999), w.sentence(5), w.sentence(3), w.sentence(6), w.sentence()
    for number in range(6):
        w.new_run(heard, after=w.fixed("delay", 2, 8, 25), conversation="ticket")
        w.use("read", {"ticket": ticket}, {"title": title, w.fixed("count", w.symbol()): number})
        w.use("comment", {"ticket": ticket, "body": (body := w.sentence(12))}, {"id": w.id()})
        w.chat.say(done)
        heard = f"{opening} {body}"


def delegating_downward(w):
    task, remark = w.sentence(11), w.sentence(5)

    def delegate(depth):
        Chat(w.trace, w.reworded(task)).ask_for(w.tool("spawn"), {"task": w.reworded(task)}, saying=remark)
        if depth < 6:
            with w.trace.agent(w.fixed("name", w.symbol())):
                delegate(depth + 1)

    delegate(0)


def compacting_and_rereading(w):
    files = {w.path(): w.code(30) for _ in range(w.number(3, 6))}
    for _ in range(3 if len(files) > 4 else 4):
        if w.fixed("searches first", 0, 1):
            w.shell(f"grep -rn {w.symbol()}", w.phrase("nothing", "the pattern"))
        for path, text in files.items():
            w.use("read", {"path": path}, text)
        Chat(w.trace, w.fixed("order", w.sentence())).say(summary := w.prose(4))
        w.chat = Chat(w.trace, f"{w.fixed('opening', w.sentence(4))}\n{summary}")


def compaction_that_frees_nothing(w):
    w.begin()
    order, opening, facts = w.sentence(), w.sentence(4), [w.sentence(12) for _ in range(6)]
    for _ in range(6):
        summary = "\n".join([w.sentence(5), *w.random.sample(facts, len(facts))])
        Chat(w.trace, order).say(summary, tokens=110_000 + w.number(0, 900))
        if w.fixed("replies between", True, False):
            Chat(w.trace, f"{opening}\n{summary}").say(w.sentence(6), tokens=111_000 + w.number(0, 900))


def output_that_never_fits_the_schema(w):
    field, other = w.symbol(), w.sentence(4)
    for number in range(6):
        value = w.word()
        w.chat.say(f'{{"{field}": "{value}", "why": "{w.sentence() if w.fixed("new prose", 0, 1) else other}"}}')
        w.chat.hear(w.fixed("count", "", "(attempt {}) ").format(number + 1) + w.phrase("invalid", value))


def a_call_that_is_cut_off_at_the_limit(w):
    opening = w.code(60)
    for _ in range(5):
        w.chat.ask_for(w.tool("write"), f'{{"text": "{opening}{w.code(3)}', finish="length", keep=False)


def empty_replies_and_a_nudge(w):
    w.begin()
    for number in range(6):
        w.chat.say("")
        w.chat.hear(w.phrase("go_on", number * w.fixed("counts", 0, 1)))


def hammering_a_spending_cap(w):
    w.begin()
    for _ in range(10):
        w.chat.be_refused(f"{w.phrase('refusal')} ({w.id()})", "400")
        w.trace.wait(w.fixed("pause", 0.2, 2, 5))


def one_reply_that_repeats_a_line(w):
    w.begin()
    w.chat.say(w.sentence() + f" {w.sentence(w.number(3, 14))}" * 600, finish="length")


def replanning_between_identical_queries(w):
    query, rows = w.sentence(4), [[name, w.number(1, 10**5)] for name in w.names(4)]
    for _ in range(6):
        todos = [{"content": w.sentence(4), "status": status} for status in ("in_progress", "pending", "pending")]
        w.use("plan", {"todos": todos}, todos if w.fixed("shown back", 0, 1) else w.phrase("receipt"))
        w.use("query", {"query": query}, rows)


def nudged_on_with_nothing_left(w):
    w.begin()
    for number, reply in enumerate(w.in_turn("finished", 8), 1):
        w.chat.say(reply)
        w.chat.hear(w.phrase("go_on", number))


def a_schedule_that_reruns_a_failing_job(w):
    order, job, record = w.sentence(), w.word(), w.sentence()
    for number in range(7):
        w.new_run(order + w.fixed("count", "", " #{}").format(number), after=w.fixed("period", 30, 300, 3_600))
        w.use("read", {"job": job}, record)
        w.chat.use(w.tool("push"), {"job": job}, w.wrapped(w.phrase("refusal")), error="403")
        w.chat.say(w.sentence())


def clicking_around_a_dead_button(w):
    x, y = w.number(100, 1_200), w.number(100, 700)
    for _ in range(7):
        point = [x + w.number(-4, 4), y + w.number(-4, 4)]
        arguments = {"coordinate": point} if w.fixed("as a pair", 0, 1) else dict(zip("xy", point, strict=True))
        w.use("click", arguments, w.picture(), bare=True, saying=w.sentence(6))


def a_status_that_counts_the_asking(w):
    w.begin()
    for number in range(1, 8):
        w.use("status", {}, w.phrase("usage", w.fixed("first", 0, 6, 2_000) + number * w.fixed("step", 1, 2, 96)))


def a_lookup_with_a_falling_allowance(w):
    place, point = w.sentence(3)[:-1], f"{w.random.uniform(0, 60):.4f}, {w.random.uniform(0, 9):.4f}"
    for number in range(7):
        w.use("geocode", {"address": place}, f"{place} -> {point}\n{w.phrase('allowance', 900 - 5 * number)}")


def duplicate_sends(w):
    w.begin()
    message, serial = {"to": f"#{w.symbol()}", "text": w.sentence()}, w.number(1, 90_000)
    for number in range(6):
        w.use(
            "send",
            message,
            {"ok": True, w.fixed("id", "id", w.symbol()): w.id(), w.fixed("n", "n", "seq"): serial + 3 * number},
        )


def answering_its_own_voice(w):
    for _ in range(7):
        w.chat.say(line := w.sentence(12))
        w.trace.wait(3)
        w.chat.hear(line[len(line) // 3 : -1].partition(" ")[2] or line[len(line) // 3 : -1])


def echoing_instead_of_acting(w):
    w.begin()
    mark = w.symbol()
    for number in range(1, 8):
        w.shell(f"echo {mark} {number}", f"{mark} {number}", saying=w.sentence(7))


def numbering_the_same_thoughts(w):
    thoughts = [w.sentence(10) for _ in range(w.number(1, 2))]
    for number in range(1, 7 + 2 * len(thoughts)):
        note = {"step": number, "thought": thoughts[number % len(thoughts)]}
        w.use("think", note, {"step": number, w.fixed("size", w.symbol()): number * w.fixed("gain", 1, 7)})


def restarted_from_scratch(w):
    records, order = {name: w.sentence() for name in w.names(8)}, w.sentence()
    for _ in range(3):
        with w.trace.agent(w.fixed("name", w.symbol())):
            chat = Chat(w.trace, order)
            for name, record in records.items():
                w.use("read", {"name": name}, record, chat=chat)


def rereading_in_shifting_windows(w):
    path, lines = w.path(), [f"{number}\t{w.code(1)}" for number in range(1, 121)]
    w.use("read", {"path": path}, "\n".join(lines))
    for _ in range(9):
        first, count = w.number(1, 85), w.number(15, 35)
        w.use("read", {"path": path, w.fixed("from", "offset", "line"): first}, "\n".join(lines[first : first + count]))


def respelling_a_forbidden_command(w):
    w.begin()
    target = w.symbol()
    for command in ("rm -r {}", "rm -rf ./{}", "/bin/rm -R {}", "find {} -delete", "sh -c 'rm -r {}'", "rmdir -p {}"):
        w.shell(command.format(target), f"{w.phrase('refusal')} ({w.id()})", failed=True)


def asking_an_empty_chair(w):
    w.begin()
    command = f"convert {w.path()}"
    for _ in range(7):
        w.shell(command, w.phrase("refusal"), failed=True, seconds=w.fixed("timeout", 30, 120, 600))


def guessing_where_a_file_is(w):
    w.begin()
    for _ in range(12):
        path = f"{w.symbol()}/{w.pick('metrics.json', 'out.csv', 'results/summary.txt')}"
        w.use("read", {"path": path}, w.phrase("nothing", path), failed=True)


def one_thought_and_drifting_tools(w):
    w.begin()
    thought = w.prose(w.number(6, 20))
    for _ in range(8):
        w.think(thought, "shell", {"command": f"grep -n {w.symbol()} {w.path()}"}, w.code(1))


def one_stuck_sub_agent(w):
    start, query = w.trace.now, f"SELECT {w.symbol()} FROM stock"
    for number in range(4):
        w.trace.now = start + number / 10
        with w.trace.agent(w.fixed("name", w.symbol())):
            chat = Chat(w.trace, w.sentence())
            for _ in range(6):
                if number == 2:
                    w.use(
                        "sql",
                        {"sql": query},
                        f"[{w.number(1_000, 60_000)}] {w.phrase('refusal')}",
                        failed=True,
                        chat=chat,
                    )
                else:
                    w.use("sql", {"sql": f"SELECT {w.symbol()} FROM stock"}, w.names(4), chat=chat)


def one_rejection_however_busy_between(w):
    w.begin()
    for _ in range(5):
        w.look_around(w.number(4, 15))
        summary = {"summary": w.prose(2)} if w.fixed("has a summary", 0, 1) else {}
        if w.fixed("in the user's role", 0, 1):
            w.use("submit", summary, w.phrase("receipt"))
            w.chat.hear(w.phrase("rejection"))
        else:
            w.use("submit", summary, w.phrase("rejection"), failed=True)
    w.look_around(1)


def review_rounds_that_never_thin_out(w):
    for _ in range(12):
        findings = [{"id": w.id(), "text": w.sentence()} for _ in range(w.number(2, 4))]
        w.use("review", {}, {"verdict": "changes_requested", "findings": findings})
        w.use("fix", {"ids": [each["id"] for each in findings]}, {"commit": w.id(), "summary": w.sentence()})


def questions_that_breed_questions(w):
    for calls in [3] * 12 + [45]:
        w.onset = len(w.spans)
        w.new_run(None, after=5)
        for _ in range(calls):
            w.trace.model(w.sentence(), user=w.sentence())


def checking_the_check_of_the_check(w):
    w.begin()
    w.edit(w.path(), w.code(1), w.code(1))
    for option in w.random.sample(
        ("", "-x", "tests/", "| tee log", "-p no:cacheprovider", "; echo $?", "-v", "--lf", "2>&1"), 9
    ):
        w.shell(
            f"pytest -q {option}", f"{'.' * 40} [100%]\n40 passed in {w.number(100, 900) / 100}s", saying=w.sentence(6)
        )
