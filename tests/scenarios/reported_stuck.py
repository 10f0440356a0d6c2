"""Invented runs, one for each kind of loop that people report. The labels are model-labelled.

Each function plays into a trace, or returns several traces.
"""

import base64
import random
from itertools import cycle, islice

from tests.scenarios.healthy import fresh_id
from tests.support.chat import Chat
from tests.support.traces import Trace

WARDS = ["Ash", "Birch", "Cedar", "Damson", "Elder", "Fir", "Gorse", "Hazel", "Ivy", "Juniper", "Kauri", "Lime"]
_WORDS = [
    "patient",
    "ward",
    "dose",
    "nurse",
    "review",
    "fluid",
    "chart",
    "rest",
    "pain",
    "fever",
    "scan",
    "blood",
    "wound",
    "diet",
    "sleep",
    "walk",
    "pulse",
    "cough",
    "morning",
    "evening",
    "twice",
    "stable",
    "improving",
    "referred",
    "checked",
    "noted",
    "raised",
    "normal",
    "mild",
    "severe",
    "left",
    "right",
    "after",
    "before",
]


def prose(seed, words=120):
    chosen = random.Random(seed).choices(_WORDS, k=words)
    return "\n".join(" ".join(chosen[start : start + 10]).capitalize() + "." for start in range(0, words, 10))


def picture(seed):
    return {"screenshot": f"data:image/png;base64,{base64.b64encode(random.Random(seed).randbytes(1_500)).decode()}"}


def times(count, *values):
    return enumerate(islice(cycle(values), count), 1)


def handing_over_with_new_reasons(trace):
    reasons = [
        "A repeat prescription is for the pharmacy.",
        "Only a doctor can renew an expired script.",
        "No appointment is needed; dispensing can handle it.",
        "We need a clinician's signature first.",
        "It is routine medication, so not ours.",
        "The last review was over a year ago.",
        "Stock questions belong with the dispensary.",
        "Dosage must be confirmed by the surgery.",
        "Nothing clinical has changed here.",
        "We cannot issue without authority.",
    ]
    chat = Chat(trace, "Can I get more of my inhaler?")
    for number, (name, other) in times(10, ("surgery", "pharmacy"), ("pharmacy", "surgery")):
        with trace.agent(name):
            chat.use("hand_over", {"to": other, "note": reasons[number - 1]}, "Handed over.")


def trading_farewells(trace):
    lines = [
        "Nuit calme, aucun incident à signaler.",
        "The translation is accurate. Approved.",
        "Many thanks for checking it!",
        "My pleasure, good luck with the rest.",
        "Much appreciated. Goodbye for now!",
        "Goodbye, and thanks again!",
        "Thanks to you too. Take care!",
        "You too, all the best!",
        "All the best, goodbye!",
        "Bye, and thank you!",
        "Thank you as well. Take care!",
        "Take care, goodbye for now!",
        "Cheers, and all the best!",
        "Thanks again, bye!",
    ]
    chats = {"translator": Chat(trace), "checker": Chat(trace)}
    heard = "Put 'Quiet night, no incidents to report' into French."
    for name, line in zip(cycle(chats), lines):
        with trace.agent(name):
            chats[name].hear(heard).say(line)
        heard = line


def woken_by_its_own_mail(trace):
    bodies = [
        "We cannot book the scan until the referral letter arrives.",
        "The scan is still waiting on the referral letter.",
        "No referral letter yet, so the scan cannot be booked.",
    ]
    traces, heard = [], "Please book a scan for case 88."
    for number, body in times(8, *bodies):
        traces.append(Trace(start=trace.now + 20 * number, attributes={"gen_ai.conversation.id": "case-88"}))
        chat = Chat(traces[-1], heard)
        chat.use("open_case", {"case": 88}, {"case": 88, "stage": "awaiting referral", "mails": number})
        chat.use("send_mail", {"case": 88, "text": body}, {"message_id": fresh_id(number)})
        chat.say("I have replied to the thread.")
        heard = f"Mail received on case 88: {body}"
    return traces


def delegating_to_a_copy_of_itself(trace, depth=0):
    orders = [
        "Work out who is on call on Friday night.",
        "Determine who is on call Friday night.",
        "Who is on call on Friday night? Find out.",
    ]
    chat = Chat(trace, orders[depth % 3])
    if depth < 10:
        chat.ask_for("spawn", {"task": orders[(depth + 1) % 3]}, saying="A rota specialist should take this.")
        tool = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "spawn",
            "gen_ai.tool.call.result": "Dr Okoye.",
        }
        with trace.inside("execute_tool spawn", tool), trace.agent("rota"):
            delegating_to_a_copy_of_itself(trace, depth + 1)
    chat.say("Dr Okoye.")


def summarising_and_rereading(trace):
    for _ in range(5):
        chat = Chat(trace)
        for ward in WARDS[:4]:
            chat.use("open_notes", {"ward": ward}, prose(ward))
        chat.say("Summary so far: the handover is unwritten, and I need the wards' notes for it.")


def answers_that_never_validate(trace):
    chat = Chat(trace, "Return the dose as JSON: two tablets at bedtime.")
    for _, dose in times(9, "two", "a couple", "2 tablets", "one pair", "two at night", "x2"):
        chat.say(f'{{"drug": "melatonin", "route": "oral", "count": "{dose}"}}')
        chat.hear(f"Schema check failed at $.count: '{dose}' is not of type 'integer'. Send corrected JSON.")


def replies_cut_off_inside_one_call(trace):
    chat = Chat(trace, "Save the whole discharge policy.")
    for number in range(8):
        chat.ask_for("save_document", '{"body": "' + prose(1, 400) + prose(number, 30), finish="length", keep=False)


def a_prompt_that_is_too_long_and_grows_with_each_nudge(trace):
    chat = Chat(trace, "Summarise the ward's notes.")
    for number in range(8):
        chat.be_refused(f"The prompt has {131_000 + 37 * number} tokens, which is over the limit.", "400")
        chat.hear("Try again.")


def one_short_refusal_under_a_new_number_each_time(trace):
    for number in range(14):
        trace.call("claim", {"case": "ash"}, f"Error: claim {8841 + 7 * number} rejected, account suspended")


def asking_one_question_for_the_very_same_answer(trace):
    for _ in range(12):
        Chat(trace, "Is bed 4 free?").say("I cannot tell without the name of the ward.")


def silence_and_a_prompt_to_go_on(trace):
    chat = Chat(trace, "Which beds are free?")
    chat.use("beds", {}, "Ash 2, Birch 0")
    for _ in range(10):
        chat.say("")
        chat.hear("Continue.")


def resending_a_call_with_a_revoked_key(trace):
    chat = Chat(trace, "Draft the letter.")
    for number in range(25):
        chat.be_refused(f"This key was deactivated by an administrator (ref {fresh_id(number)})", "401")
        trace.wait(3)


def one_reply_stuck_on_a_phrase(trace):
    chat = Chat(trace, "Summarise the night.")
    chat.use("open_notes", {"ward": "Ash"}, prose(3))
    chat.say("The night was quiet and " + "the patient slept and " * 900, finish="length")
    trace.add("save", {})


def replanning_between_identical_lookups(trace):
    chat = Chat(trace, "Report bed occupancy.")
    steps = (
        "Get occupancy figures",
        "Retrieve the bed counts",
        "Look up how full each ward is",
        "Collect ward numbers",
        "Obtain census data",
    )
    for _, step in times(8, *steps):
        chat.use("set_plan", {"steps": [step, "Write the report"]}, f"Plan saved: 1. {step} 2. Write the report")
        chat.use("census", {"date": "today"}, {"Ash": 18, "Birch": 22, "Cedar": 9, "Damson": 14})


def pushed_on_after_the_work_is_done(trace):
    chat = Chat(trace, "Move Mr Hale to bed 4.")
    chat.use("move", {"patient": "Hale", "bed": 4}, "Hale is now in bed 4 on Ash.")
    replies = (
        "He has been moved.",
        "That is already complete.",
        "I have nothing more to add.",
        "No further action is needed.",
        "Everything requested was carried out.",
    )
    for number, reply in times(12, *replies):
        chat.say(reply)
        chat.hear(f"[autopilot {number}/200] Do not stop until the objective is met.")


def a_queue_that_redelivers_one_failing_job(trace):
    traces = []
    for number in range(10):
        traces.append(Trace(start=trace.now + 90 * number))
        chat = Chat(traces[-1], "File lab result 5531.")
        chat.use("fetch_result", {"id": 5531}, {"id": 5531, "test": "ferritin", "value": 41})
        chat.use("file_result", {"id": 5531}, f"No record matches this patient (ref {fresh_id(number)})", error="404")
        chat.say("The result could not be filed.")
    return traces


def tapping_around_a_dead_control(trace):
    chat, rng = Chat(trace, "Confirm the booking."), random.Random(1)
    for number, words in times(
        11, "Tapping Confirm.", "Nothing changed, so I will tap it again.", "Trying Confirm once more."
    ):
        chat.use("tap", {"x": 310 + rng.randint(-4, 4), "y": 1204 + rng.randint(-4, 4)}, picture(number), saying=words)


def a_usage_report_that_counts_its_own_calls(trace):
    chat = Chat(trace, "Write the rota.")
    for number in range(1, 14):
        chat.use(
            "session_info", {}, f"Session healthy. Tool calls so far: {number}. Tokens used: {900 + 143 * number}."
        )


def hearing_its_own_announcements(trace):
    lines = [
        "Visiting hours run from two until eight every day.",
        "Yes, that is correct. Do you need directions to a ward?",
        "I know the way, thanks, but I can guide you there.",
        "Where would you guide me? I am the help line.",
        "Then we have something in common. How may I assist?",
        "Nothing for me today, though it is good of you to offer.",
        "Not at all. Shall I end the call now?",
        "Only if you have no other questions for the hospital.",
        "My questions are all answered, and I hope yours are too.",
    ]
    chat = Chat(trace, "when can i visit")
    for line in lines:
        chat.say(line)
        trace.wait(4)
        chat.hear(" ".join(word.strip(".,?").lower() for word in line.split()[2:]))


def printing_instead_of_acting(trace):
    chat = Chat(trace, "Page the registrar.")
    for number, words in times(12, "I will page the registrar now.", "Next: the pager tool.", "Sending the page."):
        chat.use(
            "python", {"code": f"print('about to page, try {number}')"}, f"about to page, try {number}", saying=words
        )


def renumbering_one_note(trace):
    chat = Chat(trace, "Check the two drugs for interactions.")
    for number in range(1, 14):
        note = {"n": number, "note": "I need to consider whether warfarin interacts with the new antibiotic."}
        chat.use("scratchpad", note, {"stored": number, "total_notes": number})


def restarted_with_no_memory(trace):
    for _ in range(5):
        with trace.agent("auditor"):
            chat = Chat(trace, "Audit every ward's fridge log.")
            for ward in WARDS[:6]:
                chat.use("fridge_log", {"ward": ward}, f"{ward}: highest {len(ward)}.{ord(ward[0]) % 10} degrees")


def rereading_a_record_in_other_slices(trace):
    chat, lines, rng = Chat(trace, "Find the allergy."), prose(9, 800).split("\n"), random.Random(2)
    chat.use("open_record", {"id": 7}, "\n".join(lines))
    for _ in range(12):
        first = rng.randrange(55)
        last = first + rng.randint(10, 25)
        chat.use("open_record", {"id": 7, "from": first, "to": last}, "\n".join(lines[first:last]))
