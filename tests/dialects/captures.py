"""Every capture, with those whose result depends on how logs and traces interleave."""

import json

from tests.support import judging

STREAMS = json.loads((judging.DATA / "frameworks" / "expected-streams.json").read_text("utf-8"))
CAPTURES = judging.CAPTURES | STREAMS
LOOPS = [name for name, each in CAPTURES.items() if each["expect"] == "loop"]
