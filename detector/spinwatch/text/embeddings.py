"""Similarity by a small sentence model, for paraphrase that shares few words. Needs the `embeddings` extra."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from spinwatch.bounded import BoundedDict
from spinwatch.errors import UserError
from spinwatch.forks import forks
from spinwatch.settings import Settings
from spinwatch.text.basics import digest, ends, printable
from spinwatch.text.similarity import COMPARED_CHARS, Similarity, word_similarity

_MODEL_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_MAX_TOKENS = 256
_CACHED_TEXTS = 1_024
# Such models score unrelated sentences up to about 0.4 and paraphrases from about 0.8. Stretching that
# range over the range of word overlap lets the same thresholds serve both.
_UNRELATED = 0.4
_PARAPHRASE = 0.85


def similarity_for(settings: Settings) -> Similarity:
    """May download and load a model, so it is never called on the host's thread."""
    if not settings.embeddings:
        return word_similarity
    with forks.postponed():  # it imports several libraries
        return SentenceModel(settings.embeddings)


class SentenceModel:
    """Compares texts by their meaning, with an ONNX sentence model."""

    def __init__(self, name: str) -> None:
        try:
            import onnxruntime  # noqa: PLC0415 - optional and heavy
            from tokenizers import Tokenizer  # noqa: PLC0415
        except ImportError as error:
            raise UserError(f"the embeddings setting needs the `embeddings` extra ({error})") from None
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(_locate(name, _MODEL_FILES), options)
            recipe = json.loads(Path(_locate(name, ("tokenizer.json",))).read_bytes())
            tokenizer: Any = Tokenizer.from_str(json.dumps({**recipe, "padding": None, "truncation": None}))
            # From tokenizers 1.0 on, only a compiled tokenizer encodes.
            self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        except Exception as error:  # noqa: BLE001 - the three libraries share no base class for their errors
            raise UserError(f"embeddings: cannot load {name!r} ({str(error).splitlines()[0][:200]})") from None
        self._vectors: BoundedDict[int, Any] = BoundedDict(_CACHED_TEXTS)

    def __call__(self, first: str, second: str) -> float:
        by_words = word_similarity(first, second)
        if by_words == 1:
            return by_words
        cosine = float(self._vector(first) @ self._vector(second))
        return min(max(by_words, (cosine - _UNRELATED) / (_PARAPHRASE - _UNRELATED)), 1.0)

    def _vector(self, text: str) -> Any:
        key = digest(text)
        if key not in self._vectors:
            tokens = self._tokenizer.encode(printable(ends(text, COMPARED_CHARS)))
            given = {
                "input_ids": tokens.ids,
                "attention_mask": tokens.attention_mask,
                "token_type_ids": tokens.type_ids,
            }
            inputs = {each.name: [given[each.name][:_MAX_TOKENS]] for each in self._session.get_inputs()}
            vector = self._session.run(None, inputs)[0][0].mean(axis=0)
            self._vectors.put(key, vector / (vector @ vector) ** 0.5)
        return self._vectors[key]


def _locate(name: str, candidates: tuple[str, ...]) -> str:
    if not Path(name).is_dir():
        from huggingface_hub import hf_hub_download  # noqa: PLC0415 - optional and heavy

        return str(hf_hub_download(name, candidates[0]))
    for candidate in candidates:
        if Path(name, candidate).is_file():
            return str(Path(name, candidate))
    raise FileNotFoundError(f"the folder has no {candidates[-1]}")
