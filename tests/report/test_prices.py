import json

import pytest

from spinwatch import Guard, Settings
from spinwatch.dialects.reader import Reader
from spinwatch.model.steps import Usage
from spinwatch.report.prices import cost_of
from spinwatch.settings import Price
from tests.support import otlp
from tests.support.judging import Host
from tests.support.programs import json_lines, spinwatch
from tests.support.traces import Trace, loop

OWN = {
    "house": Price(input=2, output=8, cached=0.5),
    "gpt-4o": Price(input=1, output=1),
    "free": Price(input=0, output=0),
}
MILLION = Usage(1_000_000)


@pytest.mark.parametrize(
    ("by_model", "own", "text"),
    [
        ({"gpt-4o": MILLION}, {}, "$2.50"),
        ({"gpt-4o": MILLION}, OWN, "$1.00"),
        ({"gateway/house": Usage(1_000_000, 1_000_000, cached=500_000)}, OWN, "$9.25"),
        ({"gpt-4o": Usage(1_000_000, cached=500_000)}, OWN, "$1.00"),
        ({"house": Usage(1_000)}, OWN, "$0.0020"),
        ({"free": MILLION}, OWN, "$0.00"),
        ({"house": MILLION, "unheard-of": MILLION}, OWN, "at least $2.00"),
        ({"unheard-of": MILLION, "": MILLION}, OWN, "None"),
    ],
)
def test_own_prices_outrank_list_prices_and_an_unknown_price_is_never_zero(by_model, own, text):
    assert str(cost_of(by_model, own)) == text


def cost_of_call(model, own=None, **attributes):
    """The dollars for a million input tokens."""
    span = Trace().model(model=model, tokens=1_000_000, **attributes)
    call = Reader(Settings()).step(span).model
    dollars = cost_of({call.billed_as: call.usage}, own or {})
    return dollars and round(dollars.usd, 4)


def served(provider=None, address=None):
    return {"gen_ai.provider.name": provider, "server.address": address}


@pytest.mark.parametrize(
    ("priced", "requested", "answered"),
    [
        ("gpt-4o", "gpt-4o", "gpt-4o-2024-08-06"),
        ("gpt-4o", None, "gpt-4o-2024-08-06"),
        ("gpt-4", None, "gpt-4-0613"),
        ("support-prod", "support-prod", "gpt-4o-2024-08-06"),
        ("claude-sonnet-4-5", None, "claude-sonnet-4-5@20250929"),
        ("claude-sonnet-4-5", None, "us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
        ("gemini-2.0-flash", None, "models/gemini-2.0-flash-001"),
        ("qwen3", None, "ollama/qwen3:latest"),
    ],
)
def test_an_own_price_holds_for_the_model_that_was_asked_for_and_for_its_versions(priced, requested, answered):
    assert cost_of_call(requested, {priced: Price(input=7, output=7)}, **{"gen_ai.response.model": answered}) == 7


def test_an_own_price_holds_for_no_other_model_and_the_most_exact_one_wins():
    own = {"gpt-4o": Price(input=7, output=7), "gpt-4o-2024-05-13": Price(input=9, output=9)}
    assert cost_of_call("gpt-4o-mini", own) == cost_of_call("gpt-4o-mini") != 7
    assert cost_of_call("gpt-4o", own, **{"gen_ai.response.model": "gpt-4o-2024-05-13"}) == 9


def test_cache_writes_have_their_own_price():
    written = {"gen_ai.usage.cache_write.input_tokens": 1_000_000}
    assert cost_of_call("claude-sonnet-4-5", **written) == 1.25 * cost_of_call("claude-sonnet-4-5")
    assert cost_of_call("house", {"house": Price(input=2, output=8, cache_write=4)}, **written) == 4
    assert cost_of_call("house", OWN, **written) == 2


@pytest.mark.parametrize(
    ("model", "attributes", "usd"),
    [
        ("us.amazon.nova-pro-v1:0", served("aws.bedrock"), 0.8),
        ("us.amazon.nova-pro-v1:0", served("strands-agents"), 0.8),
        ("bedrock/amazon.nova-pro-v1:0", served("litellm"), 0.8),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.amazon.nova-pro-v1:0", {}, 0.8),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", {}, 3.3),
        ("llama-3.3-70b-versatile", served("groq"), 0.59),
        ("gpt-4o", served("langchain"), 2.5),
        ("gpt-4o", served("openai", "127.0.0.1"), 2.5),
        ("gateway/claude-sonnet-4-5", served("openai", "http://llm-gateway:4000/v1"), 3),
    ],
)
def test_a_model_has_the_list_price_of_whoever_served_it(model, attributes, usd):
    assert cost_of_call(model, **attributes) == usd


@pytest.mark.parametrize(
    ("model", "attributes"),
    [
        ("mistral-small-latest", served("ollama")),
        ("gpt-4o", served("ollama")),
        ("mistral-small-latest", {"llm.provider": "vLLM", "openinference.span.kind": "LLM"}),
        ("ollama_chat/mistral-small-latest", {}),
        ("mistral-small-latest", served("openai", "localhost")),
        ("mistral-small-latest", served("mistral_ai", "10.0.3.7:8000")),
        ("mistral-small-latest", served("openai", "http://vllm.models.svc/v1")),
        ("deepseek-ai/DeepSeek-R1", served("openai")),
        ("deepseek-r1:8b", {}),
    ],
)
def test_a_model_that_may_run_on_the_users_own_machines_has_only_the_users_price(model, attributes):
    assert cost_of_call("mistral-small-latest", **served("openai", "api.mistral.ai"))
    assert cost_of_call(model, **attributes) is None
    assert cost_of_call(model, {model: Price(input=0.5, output=1)}, **attributes) == 0.5


def test_a_scan_gives_dollars_beside_the_tokens_of_its_summary_and_its_incidents(tmp_path):
    traces = otlp.write(tmp_path / "traces", loop(11), loop(11))
    prices = json.dumps({"gpt-4o": {"input": 100, "output": 100}})
    printed = spinwatch("scan", traces, SPINWATCH_PRICES=prices).stdout
    assert "2,000 tokens ($0.20)  2 runs of agent repeat search" in printed
    assert "2,200 ($0.22), of which 2,000 ($0.20) without progress" in printed
    runs = json_lines(spinwatch("scan", "--json", traces, SPINWATCH_PRICES=prices).stdout)
    assert [run["wasted_usd"] for run in runs] == pytest.approx([0.1, 0.1])


@pytest.mark.parametrize(
    ("other_model", "complete", "text"), [("gpt-4o", True, "$5.00"), ("house-model", False, "at least $2.50")]
)
def test_a_partial_sum_is_marked_in_the_terminal_the_json_and_the_report(tmp_path, other_model, complete, text):
    trace = loop()
    trace.model("One.", tokens=1_000_000 - 800)
    trace.model("Two.", tokens=1_000_000, model=other_model)
    traces = otlp.write(tmp_path / "traces", trace)
    (run,) = json_lines(spinwatch("scan", "--json", traces).stdout)
    assert run["usd_complete"] is complete
    assert f"({text})" in spinwatch("scan", traces, "--html", tmp_path / "report.html").stdout
    assert text in (tmp_path / "report.html").read_text()


def test_a_partial_sum_is_marked_in_a_handoff():
    with Host() as host, Guard(max_tokens=10, tracer_provider=host.provider) as guard:
        for model in ("gpt-4o", "house-model"):
            attributes = Trace().model(model=model, tokens=1_000_000).attributes
            host.provider.get_tracer("app").start_span("chat", attributes=attributes).end()
        handoff = guard.check().handoff
    assert "usd" not in handoff.cost
    assert handoff.cost["usd_at_least"] == 2.5
    assert "(at least $2.50)" in handoff.to_markdown()
