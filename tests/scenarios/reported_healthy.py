"""Invented runs, one for each kind of false alarm that people report. The labels are model-labelled.

Each function plays into a trace, or returns several traces.
"""

from tests.scenarios.reported_stuck import WARDS, picture, prose
from tests.support.chat import Chat
from tests.support.traces import Trace

FAULTS = "dusty vents", "an unlocked cupboard", "old posters", "a dripping tap", "no hand gel", "a torn curtain"


def _turns(trace, count, seconds):
    for number in range(count):
        yield number, Trace(start=trace.now + seconds * number, attributes={"gen_ai.conversation.id": "main"})


def stepping_through_a_rota_shown_in_the_prompt(trace):
    for week in range(10):
        page = f"Goal: open week 21. Screen: Rota, week {11 + week}. Buttons: [1] Back [2] Forward [3] Print [4] Help"
        Chat(trace, page).use("press", {"button": 2}, "Pressed Forward.")


def swiping_through_pictures(trace):
    chat = Chat(trace, "Find the consent clause.")
    for number in range(12):
        chat.use("swipe", {"direction": "up"}, picture(number), saying="Further down.")


def a_regular_check_that_finds_all_well(trace):
    traces = []
    for _, each in _turns(trace, 12, 120):
        traces.append(each)
        chat = Chat(each, "Routine check: any alarms?")
        chat.use("fridge_alarms", {}, {"alarms": []})
        chat.use("oxygen_level", {}, "The tank is within its normal range.")
        chat.say("Nothing needs attention.")
    return traces


def a_long_session_on_a_cached_prompt(trace):
    chat = Chat(trace, "Code every record.")
    for number in range(45):
        usage = {"tokens": 110_000, "gen_ai.usage.cache_read.input_tokens": 106_000}
        chat.use("open_record", {"id": number}, prose(number), **usage)


def draining_a_device_log(trace):
    chat = Chat(trace, "Read the pump's log.")
    for number in range(12):
        chat.use("next_block", {}, {"text": prose(number, 60), "left": 11 - number})


def rereading_once_after_a_summary(trace):
    for _ in range(2):
        chat = Chat(trace)
        for ward in WARDS[:5]:
            chat.use("open_notes", {"ward": ward}, prose(ward))
        chat.say("Summary so far: the handover is next.")
    for ward in WARDS[:5]:
        chat.use("write_handover", {"ward": ward, "text": prose(ward * 2, 30)}, "Saved.")


def printing_as_many_labels_as_asked(trace):
    chat = Chat(trace, "Print nine specimen labels.")
    for number in range(1, 10):
        chat.use("print_label", {"patient": "Hale"}, "Printed.", saying=f"Label {number}/9")


def the_same_lookup_for_each_new_question(trace):
    questions = [
        "What is my blood group?",
        "Who is my doctor?",
        "When was my last jab?",
        "Am I allergic to anything?",
        "Which pharmacy do I use?",
        "How tall was I measured?",
        "Is my address current?",
    ]
    traces, history = [], []
    for number, each in _turns(trace, 7, 25):
        traces.append(each)
        chat = Chat(each)
        chat.history = history
        chat.hear(questions[number]).use("my_record", {}, prose(4, 40))
        chat.say(prose(number, 10))
    return traces


def one_prompt_for_each_referral(trace):
    traces = []
    for number, each in _turns(trace, 12, 6):
        traces.append(each)
        chat = Chat(each, "Triage the next referral.")
        chat.use("pop_referral", {}, {"ref": 900 + number, "ward": WARDS[number], "urgency": "routine"})
        chat.use("accept", {"ref": 900 + number}, "Accepted.")
        chat.say("The referral has been accepted.")
    return traces


def checks_that_fail_with_useful_news(trace):
    chat = Chat(trace, "Compare stock with the order book.")
    for number, ward in enumerate(WARDS[:9]):
        found = f"{ward} differs: {prose(ward, 10)} counted {7 + number * 3}\nexit status 1"
        chat.use("reconcile", {"ward": ward}, found, error="exit 1")


def searches_that_keep_two_hits_and_add_one(trace):
    chat = Chat(trace, "Why do infusion pumps fail?")
    for cause in ("battery", "occlusion", "air", "keypad", "firmware", "door", "drop", "sensor", "tubing", "clock"):
        hits = [prose("overview", 20), prose("errors", 20), f"Pump failure by {cause}: {prose(cause, 20)}"]
        chat.use("search", {"q": f"infusion pump failure {cause}"}, hits)


def backing_off_from_an_overloaded_model(trace):
    chat = Chat(trace, "Draft the letter.")
    for attempt in range(7):
        chat.be_refused("The service is at capacity.", "529")
        trace.wait(2**attempt)
    chat.say("Dear Dr Okoye, thank you for seeing Mr Hale.")


def asking_day_by_day_for_a_free_slot(trace):
    for day in range(1, 13):
        trace.call("free_slots", {"date": f"2026-03-{day:02}"}, {"date": f"2026-03-{day:02}", "slots": []})
    trace.call("free_slots", {"date": "2026-03-13"}, {"date": "2026-03-13", "slots": ["09:30"]})


def one_long_table(trace):
    rows = "\n".join(f"| Bed {number} | vacant | cleaned | no equipment |" for number in range(1, 251))
    Chat(trace, "List beds 1 to 250 as vacant.").say(rows)


def saving_a_growing_document(trace):
    chat = Chat(trace, "Add a section for each ward.")
    text = prose("start", 400)
    for ward in WARDS[:9]:
        text += f"\n{ward}: {prose(ward, 20)}"
        chat.use("save_document", {"name": "plan", "body": text}, "Stored as plan.")


def sampling_one_question_for_a_vote(trace):
    for number in range(7):
        answer = "Urgent, because of the chest pain." if number % 3 else "Urgent: the chest pain decides it."
        Chat(trace, "Chest pain for an hour, aged 61. Urgent or routine?").say(answer)


def archiving_in_batches(trace):
    chat = Chat(trace, "Archive the closed episodes.")
    chat.use("count_episodes", {"state": "closed"}, {"count": 4_300})
    for _ in range(8):
        chat.use("archive", {"state": "closed", "batch": 500}, {"archived": 500})
    chat.use("archive", {"state": "closed", "batch": 500}, {"archived": 300})


def scoring_each_ward_once(trace):
    chat = Chat(trace, "Inspect all the wards.")
    for number, ward in enumerate(WARDS):
        score = (0.7, 0.55, 0.68, 0.6)[number % 4]
        chat.use("inspect", {"ward": ward}, f"{ward} has {FAULTS[number % 6]}, and scores {score}.")
        trace.score("hygiene", score=score, mark=0.85, why=f"{ward} has {FAULTS[number % 6]}.")
