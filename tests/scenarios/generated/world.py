"""One seed's language, names, ids, envelopes and timing, in which any kind of run can be played."""

import base64
import json
import random
import string
import tomllib
import uuid
from pathlib import Path

from tests.support.chat import Chat
from tests.support.traces import Trace, text_of

WORDINGS = tomllib.loads(Path(__file__).with_name("wordings.toml").read_text("utf-8"))
FIRST_HELD_OUT_SEED = 1_000
_VERBS = ("get", "run", "do", "call", "use", "api", "mcp__desk__do")


class World:
    """Plays into one trace, or into several with `new_run`. The domain is made of words that the seed invents."""

    def __init__(self, kind, seed):
        self.random = random.Random(f"{kind} {seed}")
        self._held_out = seed >= FIRST_HELD_OUT_SEED
        languages = [name for name, each in WORDINGS.items() if self._held_out or not each.get("held_out")]
        self.language = self.pick("en", self.pick(*languages))
        self._wording = WORDINGS[self.language]
        self._space = "" if self._wording.get("unspaced") else " "
        self._chosen = {}
        self._id_shape = self.random.randrange(6 if self._held_out else 4)
        self._envelope = self.random.randrange(6 if self._held_out else 4)
        self._overhead = self.pick(0, 0.05, 0.4)
        self.traces = [Trace()]
        self.chat = Chat(self.trace, self.sentence())
        # How many spans came before the loop began.
        self.onset = 0

    @property
    def trace(self):
        return self.traces[-1]

    @property
    def spans(self):
        return [span for trace in self.traces if trace.steps for span in trace.spans]

    def pick(self, *choices):
        return self.random.choice(choices)

    def fixed(self, key, *choices):
        """A choice that stays the same throughout."""
        return self._chosen.setdefault(key, self.pick(*choices))

    def number(self, low, high):
        return self.random.randint(low, high)

    def word(self):
        return "".join(self.random.choices(self._wording["syllables"].split(), k=self.number(2, 4)))

    def names(self, count):
        return [f"{self.word()}{self.word()}".capitalize() for _ in range(count)]

    def symbol(self):
        return "".join(self.random.choices(WORDINGS["en"]["syllables"].split(), k=4))

    def sentence(self, words=9):
        small = self._wording["small_words"].split()
        chosen = [self.pick(*small) if number % 3 == 1 else self.word() for number in range(words)]
        return self._space.join(chosen).capitalize() + ("." if self._space else "。")

    def prose(self, sentences=8, between=" "):
        return between.join(self.sentence() for _ in range(sentences))

    def code(self, lines=6):
        return "\n".join(
            f"{self.symbol()} = {self.symbol()}({self.symbol()}, {self.number(1, 99)})" for _ in range(lines)
        )

    def path(self):
        return f"{self.fixed('folder', 'src', 'app/core', '/srv/work/project/lib')}/{self.symbol()}.py"

    def phrase(self, name, about=""):
        phrases = self._wording[name]
        return self.fixed(name, *(phrases if self._held_out else phrases[:2])).format(about)

    def in_turn(self, name, count, about=""):
        phrases = self.random.sample(self._wording[name], len(self._wording[name]))
        return [phrases[number % len(phrases)].format(about) for number in range(count)]

    def reworded(self, text):
        """The same sentence, with one word changed or added."""
        words = text.split() if self._space else list(text)
        place = self.random.randrange(len(words))
        words[place : place + self.number(0, 1)] = [self.word()]
        return self._space.join(words)

    def id(self):
        def random_text(letters, size):
            return "".join(self.random.choices(letters, k=size))

        return (
            str(uuid.UUID(int=self.random.getrandbits(128))),
            random_text("0123456789abcdef", 16),
            f"req_{random_text(string.ascii_letters + string.digits, 22)}",
            str(self.number(10**8, 10**9 - 1)),
            random_text("0123456789ABCDEFGHJKMNPQRSTVWXYZ", 26),
            f"{random_text(string.ascii_lowercase + string.digits, 5)}-{random_text(string.hexdigits, 10)}",
        )[self._id_shape]

    def clock(self):
        seconds = int(self.trace.now - self.traces[0].steps[0].start) if self.traces[0].steps else 0
        time = f"{9 + seconds // 3_600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        return self.fixed("clock", "2026-04-02T{}Z", "{}", "Apr 2 {}").format(time)

    def picture(self):
        return {"screenshot": f"data:image/png;base64,{base64.b64encode(self.random.randbytes(1_200)).decode()}"}

    def wrapped(self, payload):
        """A result in this world's envelope, most of which have fields that move at every call."""
        text = text_of(payload)
        return (
            payload,
            {"data": payload, "request_id": self.id()},
            f"[{self.clock()}] {text}\n({self.number(20, 900)} ms)",
            [{"type": "text", "text": text}],
            {"meta": {"ref": self.id(), "served": self.clock()}, "body": payload},
            f'<result trace="{self.id()}">\n{text}\n</result>',
        )[self._envelope]

    def test_report(self, failing, total=40):
        lines = [f"FAILED tests/test_{name}.py - AssertionError: {name} differs" for name in failing]
        details = self.fixed("details", "", f"{self.code(12)}\nobject at 0x7f{{address}}\n")
        details = details.replace("{address}", f"{self.random.getrandbits(40):010x}")
        summary = f"{len(failing)} failed, " * bool(failing) + f"{total - len(failing)} passed"
        return f"seed={self.number(1, 10**6)}\n{details}" + "\n".join(
            [*lines, f"{summary} in {self.number(100, 900) / 100}s"]
        )

    def tool(self, role):
        return self.fixed(f"{role} tool", *(f"{verb}_{self.symbol()}" for verb in _VERBS))

    def use(self, role, arguments, result, *, failed=False, bare=False, chat=None, **options):
        """One call of the tool that has this role. Some worlds give failures no error status."""
        if failed and not self.fixed("has status", True, True, False):
            failed = False
            result = {"error": result} if isinstance(result, dict) or "\n" not in result else result
        self.trace.wait(self._overhead)
        result = result if bare else self.wrapped(result)
        (chat or self.chat).use(self.tool(role), arguments, result, error="error" if failed else None, **options)

    def shell(self, command, result, **options):
        self.use("shell", {"command": command}, result, **options)

    def edit(self, path, old, new):
        shown = self.fixed("edit", self.phrase("receipt"), "{path}: ok", "--- {path}\n- {old}\n+ {new}")
        self.use("edit", {"path": path, "old": old, "new": new}, shown.format(path=path, old=old, new=new))

    def look_around(self, calls):
        for _ in range(calls):
            self.shell(f"{self.pick('cat', 'head -40', 'grep -n def')} {self.path()}", self.code(self.number(2, 20)))

    def begin(self):
        """Do a little healthy work, after which the loop begins."""
        self.look_around(self.number(0, 3))
        self.onset = len(self.trace.steps)

    def pause(self, seconds):
        if self.fixed("sleeps by tool", True, False):
            self.use("sleep", {"seconds": seconds}, "done", bare=True, seconds=seconds)
        else:
            self.trace.wait(seconds)

    def new_run(self, request, *, after, conversation=None):
        attributes = {"gen_ai.conversation.id": conversation} if conversation else {}
        self.traces.append(Trace(start=self.trace.now + after, attributes=attributes))
        self.chat = Chat(self.trace, request)

    def think(self, reasoning, role, arguments, result):
        parts = [{"type": "reasoning", "content": reasoning}, {"type": "tool_call", "name": self.tool(role)}]
        self.trace.model(**{"gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}])})
        self.trace.tool(self.tool(role), arguments, self.wrapped(result))
