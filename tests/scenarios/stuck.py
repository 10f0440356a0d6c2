"""Invented runs that are stuck. Each function plays one into a trace; the labels are model-labelled."""

import random
from itertools import cycle, islice

from tests.scenarios.healthy import MODULES, NAMES, fresh_id

ARTICLES = [
    f"{name} publishes its delivery times for every region on a separate page of the site." for name in NAMES[:5]
]


def rounds(*values, times=12):
    return enumerate(islice(cycle(values), times))


def results_that_differ_only_in_timings_and_counters(trace):
    for number in range(1, 13):
        reply = (
            f"Build #{310 + number} failed after {40 + number * 3} seconds (attempt {number} of 50): cannot find libssl"
        )
        trace.call("build", {"target": "release"}, reply)


def different_calls_with_the_same_denial(trace):
    for module in MODULES:
        trace.call(
            "http_get", {"url": f"https://api.example.com/v2/{module}"}, "403 Forbidden: token lacks scope", error="403"
        )


def edit_test_and_revert_with_fresh_patches(trace):
    for number in range(10):
        trace.call("apply_patch", {"diff": f"-    return total\n+    return total - {number + 1}"}, "Patch applied.")
        trace.call(
            "run_tests", {}, f"FAILED test_import - ImportError: no module named rates\n1 failed in 0.{number}2s"
        )
        trace.call("shell", {"command": "git checkout -- ."}, "")


def fresh_edits_that_never_change_the_failure(trace):
    for number in range(12):
        trace.call(
            "write_file", {"path": "total.py", "text": f"FACTOR = {number}"}, f"Wrote {10 + number} bytes to total.py"
        )
        trace.call("run_tests", {}, "FAILED test_import - ImportError: no module named rates")


def edits_that_are_shown_back_and_never_change_the_failure(trace):
    for name in NAMES:
        shown = f"The file rates.py has been edited. It now reads:\n{' '.join(ARTICLES)}\nSUPPLIER = {name.lower()}()"
        trace.call("edit", {"path": "rates.py", "new": f"SUPPLIER = {name.lower()}()"}, shown)
        trace.call("shell", {"command": "python reproduce.py"}, "KeyError: 'currency'", error="exit 1")


def paraphrased_orders_to_a_sub_agent(trace):
    orders = (
        "Find the 2019 audit report",
        "Look for the audit report from 2019",
        "Please locate the 2019 report of the audit",
    )
    answers = (
        "I searched the archive and could not find the 2019 audit report.",
        "I could not find the 2019 audit report in the archive.",
        "The 2019 audit report is not in the archive; I searched it and could not find it.",
    )
    for number, order in rounds(*orders, times=9):
        trace.model(calls="delegate")
        wording = f"{order}{', again' * (number // 3)}"
        with trace.agent("archivist", wording, f"{'Sorry. ' * (number // 3)}{answers[number % 3]}"):
            trace.model(answers[number % 3], user=wording)


def two_agents_that_hand_the_customer_back_and_forth(trace):
    for _, (name, other) in rounds(("triage", "billing"), ("billing", "triage"), times=14):
        with trace.agent(name):
            trace.call(f"transfer_to_{other}", {}, {"assistant": other})


def polling_without_a_pause(trace):
    for number in range(16):
        trace.call("job_status", {"job": "j-81"}, {"state": "pending", "checked_at": f"2026-05-01T10:00:{number:02}Z"})


def clicking_a_button_that_does_nothing(trace):
    for number in range(8):
        trace.call("click", {"element": "Place order"}, "Clicked.")
        trace.call(
            "snapshot", {}, f"Checkout. Basket: 2 items. Button: Place order (disabled). Rendered 10:15:{number:02}"
        )


def an_error_that_quotes_each_new_query(trace):
    for module in MODULES:
        query = f"SELECT {module}_id FROM sales"
        trace.call(
            "sql", {"query": query}, f"Error: permission denied for table sales, in statement: {query}", error=""
        )


def tracebacks_that_quote_new_code_and_end_alike(trace):
    for number, module in enumerate(MODULES):
        report = f"Traceback:\n  Cell {number}: frame.{module}.copy()\nAttributeError: a tuple has no attribute 'copy'"
        trace.call("python", {"code": f"frame.{module}.copy()"}, report, error="")


def the_same_hits_with_new_relevance_scores(trace):
    queries = (
        "delivery times",
        "how long delivery takes",
        "usual delivery times",
        "times for delivery",
        "delivery speed",
    )
    for number, query in rounds(*queries, times=9):
        hits = [
            {"text": text * 2, "relevance": round(0.8 - rank / 17 - number / 131, 3)}
            for rank, text in enumerate(ARTICLES)
        ]
        trace.call("retrieve", {"query": query}, hits)


def thinking_aloud_between_identical_lookups(trace):
    for name in NAMES[:8]:
        trace.call("think", {"thought": f"Perhaps {name} is listed after all, so I will look once more."}, "")
        trace.call("get_suppliers", {}, ARTICLES[0])


def apologising_in_the_same_words(trace):
    for _, opening in rounds("Sorry.", "Apologies.", "My mistake.", times=9):
        trace.model(
            f"{opening} I will now open the spreadsheet, add up the second column and report the total back to you."
        )


def paging_where_the_server_ignores_the_page(trace):
    for page in range(1, 11):
        trace.call("list_articles", {"page": page}, {"page": page, "items": ARTICLES[:2]})


def paging_past_the_end(trace):
    for page in range(4, 15):
        trace.call("list_orders", {"status": "open", "offset": page * 50}, [])


def results_that_only_change_their_order(trace):
    for number in range(10):
        trace.call("search", {"query": "delivery times"}, random.Random(number).sample(ARTICLES, 5))


def a_cache_buster_in_the_address(trace):
    for number in range(10):
        url = f"https://shop.example.com/stock?item=kettle&_={1_790_000_000_000 + number * 2_113}"
        trace.call("fetch", {"url": url}, "<p>This item is out of stock.</p>")


def flipping_between_two_fixes(trace):
    for _, (version, error) in rounds(("1.26", "pandas needs numpy>=2"), ("2.1", "numba needs numpy<2")):
        trace.call("shell", {"command": f"pip install numpy=={version}"}, f"Successfully installed numpy-{version}")
        trace.call("shell", {"command": "pip check"}, error, error="exit 1")


def arguments_that_never_validate(trace):
    for number, day in rounds("tomorrow", "next Tuesday", "May 5th", "5/5", "the fifth of May", times=10):
        reply = {"error": "date must be in ISO 8601 format", "trace": fresh_id(number)}
        trace.call("book_room", {"date": day}, reply, error="422")


def rewording_a_search_in_japanese(trace):
    queries = (
        "領収書の宛名を変更する方法",
        "領収書の宛名変更",
        "宛名を変更した領収書の再発行",
        "領収書の宛名を直したい",
        "領収書 宛名 修正",
    )
    for _, query in rounds(*queries, times=8):
        trace.call("search", {"q": query}, "検索結果：配送について。通常は三営業日以内にお届けします。")


def rewording_a_search_in_russian(trace):
    queries = (
        "как вернуть товар",
        "вернуть товар в магазин",
        "можно ли вернуть товар",
        "товар вернуть срок",
        "хочу вернуть товар",
    )
    for _, query in rounds(*queries, times=8):
        trace.call("search", {"q": query}, f"По запросу «{query}» ничего не найдено.")


def filing_the_same_ticket_again_and_again(trace):
    for number in range(9):
        trace.call("create_issue", {"title": "Checkout is slow"}, {"id": fresh_id(number), "created": True})


def a_rubric_out_of_ten_that_hovers(trace):
    for number, score in rounds(7, 6.5, 7, 6, 7, 6.5, times=9):
        trace.model(f"Version {number} of the cover letter")
        trace.score("rubric", score=score, mark=8.5)


def fixing_one_objection_by_bringing_back_the_other(trace):
    for number, objection in rounds("The summary is too long.", "The summary leaves out the risks.", times=9):
        trace.model(f"Version {number} of the summary")
        trace.score("review", label="fail", why=objection)
