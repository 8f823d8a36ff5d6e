"""Loading, text, generation and chat."""

import gc
import json
import math
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import FIXTURES, expected, harness

import libomni

LIKELY = harness.LOGIT - math.log(math.exp(harness.LOGIT) + harness.VOCAB - 1)
TOOL_TEMPLATE = "{# <think> <tool_call></tool_call> #}{{ tools | length }}{{ ending or 'T' }}"
ADD = {"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}


def test_greedy_tokens_equal_the_authors():
    want = expected("omni-moe")
    model = libomni.Model(str(FIXTURES / "omni-moe"), backend="reference")
    answer = model.generate(want["input_ids"][:8], temperature=0, max_tokens=16, ignore_eos=True)
    assert answer.tokens == want["greedy"].tolist()
    assert (answer.text, answer.finish_reason, answer.prompt_tokens) == ("", "length", 8)
    with pytest.raises(libomni.UnsupportedError, match="no tokenizer"):
        model.tokenizer.encode("a")


def test_generate(chain):
    answer = chain.generate("1")
    assert (str(answer), answer.tokens, answer.finish_reason) == ("abc", [97, 98, 99, 256], "stop")
    assert chain.generate("1", stop="c").text == chain.generate("1", stop=["x", "c"]).text == "ab"
    assert chain.generate("1", stop_tokens=[98], max_tokens=None).text == "a"
    assert chain.generate("1", logit_bias={ord("3"): 9}, max_tokens=np.int64(2)).text == "33"
    assert chain.generate("0").text == "\0z"
    assert chain.generate("x", raw=False).text == "abc"


def test_stream(chain):
    stream = chain.generate("G", stream=True)
    chunks = list(stream)
    assert [str(chunk) for chunk in chunks] == ["", "ü", "", "", "€", "", ""]
    assert [chunk.token for chunk in chunks] == [*"ü€".encode(), 256, None]
    assert [chunk.finish_reason for chunk in chunks] == [None] * 6 + ["stop"]
    assert stream.result() == chain.generate("G")


def test_batches_equal_single_requests(llama):
    prompts, options = [[1, 5, 9], [7] * 40, [3]], {"seed": 4, "max_tokens": 9, "logprobs": 2}
    alone = [llama.generate(p, sequence=s, **options) for p in prompts for s in (5, 6)]
    assert llama.generate_batch(iter(prompts), sequences=2, sequence=5, **options) == alone
    assert len({tuple(answer.tokens) for answer in alone}) == 6
    assert llama.generate_batch([]) == []


def test_chat(chain):
    messages = [{"role": "user", "content": "hi"}]
    answer = chain.chat(messages)
    assert answer == chain.chat("hi") and answer.message == {"role": "assistant", "content": "abc"}
    messages += [answer.message, {"role": "user", "content": "more"}]
    assert [each.text for each in chain.chat_batch([messages, "hi"])] == ["de", "abc"]
    assert chain.chat(messages).reused_tokens > 0


def test_tools_and_reasoning(chain):
    answer = chain.chat("hi", tools=[ADD], chat_template=TOOL_TEMPLATE)
    assert (answer.reasoning, answer.text) == ("Hm.", "Adding.")
    assert answer.tool_calls == [libomni.ToolCall("add", {"a": 1})]
    assert answer.message["tool_calls"][0]["function"] == {"name": "add", "arguments": '{"a": 1}'}
    variables = {"ending": "1"}
    assert (
        chain.chat(
            "hi", tools=[ADD], chat_template=TOOL_TEMPLATE, chat_template_kwargs=variables
        ).text
        == "abc"
    )


def test_schemas(chain):
    schema = {
        "type": "object",
        "properties": {"b": {"const": 7}},
        "required": ["b"],
        "additionalProperties": False,
    }
    for form in schema, json.dumps(schema), SimpleNamespace(model_json_schema=lambda: schema):
        assert chain.generate("1", json_schema=form, max_tokens=99).json() == {"b": 7}
    assert chain.chat("hi", regex="ab!").text == "ab!"


def test_scores_and_embeddings(chain, llama):
    (score,) = chain.generate("1", max_tokens=1, logprobs=1).logprobs
    assert (score.token, score.top) == (97, {97: score.logprob})
    assert score.logprob == pytest.approx(LIKELY, abs=1e-4)
    want = expected("padded-batch")
    ids = want["input_ids"][0]
    np.testing.assert_allclose(llama.score(ids), want["logprobs"][0, 1:], atol=1e-4)
    np.testing.assert_allclose(llama.embed(ids), want["pooled_mean"][0], atol=1e-4)
    rows, last = (
        llama.embed_batch([ids, ids[:3]], pooling="last", normalize=True),
        want["hidden"][0, [-1, 2]],
    )
    np.testing.assert_allclose(rows, last / np.linalg.norm(last, axis=1)[:, None], atol=1e-4)
    assert llama.embed_batch([]).shape == (0, 48)


def test_tokenizer(chain_folder, chain):
    for tokenizer in libomni.Tokenizer(chain_folder), chain.tokenizer:
        assert tokenizer.encode("a\0ü<end>") == [97, 0, 195, 188, 256]
        assert tokenizer.encode("<end>", parse_special=False) == list(b"<end>")
        assert tokenizer.decode(np.array([97, 0, 256])) == "a\0"
        assert tokenizer.decode([97, 256], show_special=True) == "a<end>"
        assert (tokenizer.encode(""), tokenizer.decode([]), tokenizer.token_bytes(195)) == (
            [],
            "",
            b"\xc3",
        )
        assert tokenizer.apply_chat_template("hi") == [*b"hi", 256, ord("1")]
        assert (
            tokenizer.apply_chat_template("hi", tokenize=False, chat_template="{{ x }}", x=5) == "5"
        )
        assert (tokenizer.eos_token_id, tokenizer.bos_token_id, tokenizer.vocab_size) == (
            256,
            None,
            262,
        )
        assert tokenizer.chat_template == harness.TEMPLATE


@pytest.mark.parametrize(
    ("prompt", "options", "kind", "says"),
    [
        ("a", {"max_new_tokens": 3}, TypeError, "did you mean 'max_tokens'"),
        ("a", {"threads": 1}, TypeError, "unexpected option 'threads'"),
        ("a", {"adapter": "my-lora"}, TypeError, "load_adapter"),
        ("a", {"top_p": 2}, libomni.ArgumentError, "top_p"),
        ("a", {"max_tokens": 2**70}, ValueError, "max_tokens"),
        ("a", {"stop": "a\0b"}, ValueError, "null character"),
        ("1", {"sequences": 2}, TypeError, "_batch"),
        (["a", "b"], {}, TypeError, "_batch"),
        ([1.5], {}, TypeError, "integer"),
        (np.array([2**32 + 1]), {}, OverflowError, "32 bits"),
        ([999], {}, libomni.ArgumentError, "999"),
        ([1] * (2**17 + 1), {}, libomni.ContextFullError, "131073 tokens"),
    ],
)
def test_bad_requests(chain, prompt, options, kind, says):
    with pytest.raises(kind, match=says):
        chain.generate(prompt, **options)
    assert chain.generate("1").text == "abc"


def test_a_failing_request_raises_for_its_own_reader_alone(chain):
    doomed = chain.generate(
        "1", stream=True, logit_bias=dict.fromkeys(range(harness.VOCAB), -math.inf)
    )
    assert chain.generate("1").text == "abc"
    with pytest.raises(libomni.NumericError):
        list(doomed)


def test_loading(chain_folder, tmp_path):
    with pytest.raises(OSError, match="missing"):
        libomni.Model(tmp_path / "missing")
    with pytest.raises(libomni.BackendError, match="nonesuch"):
        libomni.Model(chain_folder, backend="nonesuch")
    seen = []
    model = libomni.Model(
        chain_folder,
        config={"max_position_embeddings": 9},
        progress=lambda *now: seen.append(now),
    )
    assert seen[-1][0] == seen[-1][1] > 0
    assert model.generate("~").finish_reason == "context"
    assert libomni.inspect(chain_folder)["parameters"] == model.info["parameters"]
    assert {"cpu", "reference"} <= {plugin["name"] for plugin in libomni.backends()}


def test_progress_bars(chain, capsys):
    chain.generate_batch(["1", "3"])
    assert capsys.readouterr().err == ""
    chain.generate_batch(["1", "3"], progress=True)
    assert "generating" in capsys.readouterr().err
    seen = []
    chain.generate("1" * 600, progress=lambda *now: seen.append(now))
    assert (513, 600) in seen and seen[-1] == (600, 600)


def test_a_draft_model_changes_no_token(llama):
    model = libomni.Model(FIXTURES / "tiny-llama", backend="reference", draft=llama, draft_tokens=3)
    options = {"seed": 1, "max_tokens": 20, "ignore_eos": True}
    assert model.generate([1, 2], **options) == llama.generate([1, 2], **options)
    assert model.statistics()["accepted_tokens"] > 0


def test_children_outlive_their_model(chain_folder):
    with libomni.Model(chain_folder, threads=1) as model:
        stream, tokenizer, session = (
            model.generate("1", stream=True),
            model.tokenizer,
            model.session(),
        )
        logits = model([49]).logits
    with pytest.raises(ValueError, match="closed"):
        model.generate("1")
    del model
    gc.collect()
    session.append(tokenizer.encode("1"))
    assert stream.result().text == "abc" and logits.argmax() == session.logits.argmax() == 97


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Makes a repository in an empty cache, and keeps huggingface_hub off the network."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    (refs := tmp_path / "models--owner--name/refs").mkdir(parents=True)
    (refs / "main").write_text("a" * 40)
    (snapshot := refs.parent / "snapshots" / ("a" * 40)).mkdir(parents=True)
    return snapshot


def test_hub_names(hub, chain_folder):
    with pytest.raises(libomni.FileError, match="owner/name:QUANT"):
        libomni.Model("owner/name")
    shutil.copytree(chain_folder, hub, dirs_exist_ok=True)
    assert libomni.Model("owner/name").generate("1").text == "abc"
    assert libomni.Tokenizer("owner/name").encode("a") == [97]


def test_hub_names_of_gguf_files(hub):
    for name in (
        "m-Q4_K.gguf",
        "m-Q4_K_M.gguf",
        "m-BF16.gguf",
        "mmproj-F16.gguf",
        "a.Q8_0.gguf",
        "b.Q8_0.gguf",
    ):
        shutil.copy(FIXTURES / "gguf/llama.gguf", hub / name)
    for part in FIXTURES.glob("gguf/qwen2-*"):
        shutil.copy(part, hub / part.name.replace("qwen2", "m-F16"))
    for quant, name in (
        ("q4_k", "m-Q4_K.gguf"),
        ("F16", "m-F16-00001-of-00003.gguf"),
        ("a.Q8_0.gguf",) * 2,
    ):
        assert libomni.Model(f"owner/name:{quant}").path.name == name
    for quant, says in ("Q8_0", "a.Q8_0.gguf, b.Q8_0.gguf"), ("Q2_K", "no GGUF file"):
        with pytest.raises(libomni.FileError, match=says):
            libomni.Model(f"owner/name:{quant}")
