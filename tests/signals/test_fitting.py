import json

from benchmarks import fit_weights
from spinwatch.signals.repetition.weights import SHIPPED
from tests.support import otlp
from tests.support.traces import Trace, healthy


def failing(times):
    trace = Trace()
    trace.call("list", {}, "The shop has no index.", user="Find the price list.")
    for name in "abcdefghijkl"[:times]:
        trace.call("get", {"url": f"https://example.com/{name * 5}"}, f"{name * 5}: not found")
    return trace


def test_every_term_has_a_shipped_weight():
    assert SHIPPED.keys() == fit_weights.START.keys()


def test_the_fit_learns_from_a_folder_of_runs_and_labels(tmp_path):
    runs = [(failing(6), "healthy"), (failing(12), "stuck"), (healthy(), "healthy")] * 1
    runs += [(failing(size), label) for size, label in [(7, "healthy"), (12, "stuck")] for _ in range(30)]
    otlp.write(tmp_path / "shop.otlp.jsonl", *(trace for trace, _ in runs))
    labels = [
        {"file": "shop.otlp.jsonl", "trace_id": f"{trace.trace_id:032x}", "label": label, "through": 99}
        for trace, label in runs
    ]
    (tmp_path / "labels.jsonl").write_text("\n".join(map(json.dumps, labels)))
    examples = fit_weights.real_examples(tmp_path)
    assert any(each.is_flagged(fit_weights.START) != each.stuck for each in examples)
    fitted = fit_weights.fit(examples)
    assert all(each.is_flagged(fitted) == each.stuck for each in examples)
