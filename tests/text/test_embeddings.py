import pytest

from spinwatch.errors import UserError
from spinwatch.text.embeddings import SentenceModel
from tests.support.judging import SCENARIOS, judge, judge_batch, scenario
from tests.support.programs import needs
from tests.support.traces import Trace

pytestmark = pytest.mark.integration
MODEL = "Xenova/all-MiniLM-L6-v2"
PARAPHRASES = [
    "I will now check the database for the customer's order.",
    "Let me look up the client's purchase in the database.",
    "Next I am going to query the database to find the customer order.",
    "I'm about to search our database for that customer's order.",
    "Time to find this customer's order in the database.",
    "I shall go and retrieve the order of the customer from the database.",
]


@pytest.fixture(autouse=True)
def _extra():
    needs("onnxruntime", "tokenizers")


def test_the_model_finds_paraphrase_that_word_overlap_misses():
    trace = Trace()
    for text in PARAPHRASES:
        trace.model(text)
    assert not judge(trace).findings
    assert judge(trace, embeddings=MODEL).findings


def test_the_scenarios_keep_their_verdicts():
    for name, expected in SCENARIOS.items():
        assert bool(judge_batch(scenario(name), embeddings=MODEL).findings) == (expected["expect"] == "loop"), name


def test_the_model_loads_from_a_folder(tmp_path):
    from huggingface_hub import hf_hub_download

    with pytest.raises(UserError, match="the folder has no"):
        SentenceModel(str(tmp_path))
    for file in ("onnx/model_quantized.onnx", "tokenizer.json"):
        (tmp_path / file.rpartition("/")[2]).symlink_to(hf_hub_download(MODEL, file))
    similarity = SentenceModel(str(tmp_path))
    assert (
        similarity(PARAPHRASES[0], PARAPHRASES[2])
        > 0.9
        > similarity(PARAPHRASES[0], "The kettle \ud800 is blue. " * 500)
    )
