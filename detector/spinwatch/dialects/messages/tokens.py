"""Turn the providers' token counts into one kind: input includes the cache's reads and writes, output the reasoning."""

from __future__ import annotations

from typing import Any

from spinwatch.dialects.values import as_number, as_structure, dig, first, is_table
from spinwatch.model.steps import Usage

_MAX_TOKENS = 10**12
_INPUT = ("input_tokens", "prompt_tokens", "inputTokens", "promptTokens", "promptTokenCount", "prompt_token_count")
_OUTPUT = (
    "output_tokens",
    "completion_tokens",
    "outputTokens",
    "completionTokens",
    "candidatesTokenCount",
    "candidates_token_count",
)
_TOTAL = ("total_tokens", "totalTokens", "totalTokenCount", "total_token_count")
_READ = (
    "cache_read_input_tokens",
    "cacheReadInputTokens",
    "cache_read_tokens",
    "cachedContentTokenCount",
    "cached_content_token_count",
)
_WRITTEN = ("cache_creation_input_tokens", "cacheWriteInputTokens", "cache_write_tokens")
_DETAILS = ("prompt_tokens_details", "input_tokens_details", "input_token_details")
_THOUGHTS = ("thoughtsTokenCount", "thoughts_token_count")


def usage(
    inputs: object,
    outputs: object,
    *,
    reasoning: object = None,
    cache_read: object = None,
    cache_write: object = None,
    total: object = None,
    cache_apart: bool = False,
) -> Usage | None:
    """Usage from counts as they were recorded.

    Some instrumentations copy an input count that leaves the cache out, or an output count that leaves reasoning out.
    That shows in a count that is smaller than its part, or in the total. `cache_apart` says that it is always so.
    """
    input_tokens = count(inputs)
    output_tokens = count(outputs)
    if input_tokens is None and output_tokens is None:
        return None
    input_tokens = input_tokens or 0
    output_tokens = output_tokens or 0
    if not (cache_read or cache_write or reasoning):
        return Usage(input_tokens, output_tokens)
    read = count(cache_read) or 0
    written = count(cache_write) or 0
    thought = count(reasoning) or 0
    cache = read + written
    left_out = (count(total) or 0) - input_tokens - output_tokens
    if cache_apart or input_tokens < cache or left_out in (cache, cache + thought):
        input_tokens += cache
        left_out -= cache
    if output_tokens < thought or left_out >= thought:
        output_tokens += thought
    return Usage(input=input_tokens, output=output_tokens, cached=read, cache_writes=written)


def read_usage(value: object) -> Usage | None:
    """Usage from a provider's or a framework's table of counts, as JSON text or structured."""
    counts = as_structure(value)
    if not is_table(counts):
        return None
    if "input" in counts or "output" in counts:
        return _summed(counts)
    details = first(counts, _DETAILS)
    read = first(counts, _READ) or dig(details, "cached_tokens") or dig(details, "cache_read")
    written = first(counts, _WRITTEN) or dig(details, "cache_creation") or dig(details, "cache_write_tokens")
    outputs = count(first(counts, _OUTPUT))
    if outputs is not None:
        outputs += count(first(counts, _THOUGHTS)) or 0  # Gemini counts reasoning apart
    total = first(counts, _TOTAL)
    is_anthropic = total is None and "input_tokens" in counts and "cache_read_input_tokens" in counts
    return usage(
        first(counts, _INPUT),
        outputs,
        reasoning=dig(counts, "completion_tokens_details", "reasoning_tokens"),
        cache_read=read,
        cache_write=written,
        total=total,
        cache_apart=is_anthropic,
    )


def count(value: object) -> int | None:
    if type(value) is int:
        return value if 0 <= value < _MAX_TOKENS else None
    if value is None or isinstance(value, bool):
        return None
    number = as_number(value)
    return int(number) if number is not None and 0 <= number < _MAX_TOKENS else None


def _summed(counts: Any) -> Usage | None:
    """Langfuse's form, in which no count includes another: `input` and `input_cache_read` add up to the input."""
    numbers = {str(name): number for name, value in counts.items() if (number := count(value)) is not None}
    if not numbers:
        return None
    inputs = {name: number for name, number in numbers.items() if "input" in name or "cache" in name}
    return Usage(
        input=sum(inputs.values()),
        output=sum(number for name, number in numbers.items() if "output" in name and name not in inputs),
        cached=sum(number for name, number in inputs.items() if "cache_read" in name or "cached" in name),
        cache_writes=sum(number for name, number in inputs.items() if "cache_creation" in name or "write" in name),
    )
