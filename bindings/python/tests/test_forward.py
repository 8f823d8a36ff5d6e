"""forward, sessions and adapters, against what transformers and PEFT give."""

import functools

import numpy as np
import pytest
from conftest import FIXTURES, expected

import libomni

close = functools.partial(np.testing.assert_allclose, atol=1e-4)
BATCH = expected("padded-batch")
IDS, SEEN = BATCH["input_ids"], BATCH["mask"] == 1
GIVEN = {"attention_mask": BATCH["mask"], "position_ids": BATCH["positions"]}


def test_a_padded_batch(llama):
    wanted = {"output_attentions": True, "output_hidden_states": True, "output_logprobs": True}
    out = llama(input_ids=IDS, labels=BATCH["labels"], **GIVEN, **wanted)
    close(out.logits[SEEN], BATCH["logits"][SEEN])
    close(out.loss, BATCH["loss"][0])
    close(out.logprobs[0], BATCH["logprobs"][0])
    close(out.last_hidden_state[SEEN], BATCH["hidden"][SEEN])
    for states, name in zip(out.hidden_states, ["hidden_0", "hidden_1", "hidden"], strict=True):
        close(states[SEEN], BATCH[name][SEEN])
    assert len(out.attentions) == 2 and out.aux_loss is out.past_key_values is None
    close(out.attentions[1][0], BATCH["attentions"][0, 1])
    embedded = llama(inputs_embeds=BATCH["embeddings"], **GIVEN).last_hidden_state
    close(embedded[SEEN], BATCH["hidden_embedded"][SEEN])


def test_one_sequence_has_no_batch_dimension(llama):
    out = llama(IDS[0].tolist(), logits_to_keep=2, output_attentions=True)
    close(out.logits, BATCH["logits"][0, -2:])
    close(np.stack(out.attentions), BATCH["attentions"][0])
    close(llama(IDS[0], logits_to_keep=[3, 0]).logits, BATCH["logits"][0, [3, 0]])


def test_aux_loss():
    want = expected("tiny-mixtral")
    out = libomni.Model(FIXTURES / "tiny-mixtral", backend="reference")(want["input_ids"])
    close(out.aux_loss, want["aux_loss"][0])


def test_past_key_values(llama):
    mask, positions = GIVEN.values()
    past = llama(
        IDS[:, :6], attention_mask=mask[:, :6], position_ids=positions[:, :6], use_cache=True
    ).past_key_values
    out = llama(IDS[:, 6:], attention_mask=mask, position_ids=positions[:, 6:], past_key_values=past)
    close(out.logits[SEEN[:, 6:]], BATCH["logits"][:, 6:][SEEN[:, 6:]])
    close(past[0].keys_values(1), (BATCH["keys"][0, 1], BATCH["values"][0, 1]))


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({}, "must be"),
        ({"input_ids": [[]]}, "must be"),
        ({"input_ids": IDS, "labels": IDS.T}, "labels has the shape"),
        ({"inputs_embeds": np.zeros((2, 47))}, "inputs_embeds has the shape"),
        ({"input_ids": IDS, "past_key_values": []}, "0 sessions"),
        ({"input_ids": IDS, "label": IDS}, "'label'"),
    ],
)
def test_bad_input(llama, given, says):
    with pytest.raises((ValueError, TypeError), match=says):
        llama(**given)


def test_sessions(llama):
    session = llama.session()
    session.append(IDS[0])
    fork = session.fork()
    session.rewind(4)
    assert (session.tokens, fork.tokens) == (IDS[0, :4].tolist(), IDS[0].tolist())
    close([session.logits, fork.logits], BATCH["logits"][0, [3, -1]])
    with pytest.raises(ValueError, match="-1"):
        session.rewind(-1)


def test_a_sampler_and_a_saved_session_go_on_as_generate_does(llama, tmp_path):
    def go_on(session, sampler):
        for _ in range(4):
            session.append([sampler.sample(session.logits, session.tokens, 11)])
        return session.tokens[11:]

    want = llama.generate(IDS[0], seed=3, max_tokens=8, ignore_eos=True).tokens
    session, sampler = llama.session(), llama.sampler(seed=3)
    session.append(IDS[0])
    assert go_on(session, sampler) == want[:4]
    session.save(tmp_path / "saved", sampler=sampler, note="é")
    for state in tmp_path / "saved", session.to_bytes(sampler=sampler, note="é"):
        restored = llama.restore(state)
        assert (go_on(restored.session, restored.sampler), restored.note) == (want, "é")
    assert llama.restore(session.to_bytes())[1:] == (None, "")
    assert libomni.Sampler(temperature=0).sample([0, 2, 1], [], 0) == 1
    with pytest.raises(libomni.FormatError):
        llama.restore(session.to_bytes()[:-1])


def test_saved_prefixes(llama, tmp_path):
    answer = llama.generate(IDS[0], seed=1, max_tokens=3)
    llama.save_prefix(IDS[0], tmp_path / "saved", note="hi")
    fresh = libomni.Model(llama.path, backend="reference")
    assert fresh.restore_prefix(tmp_path / "saved") == "hi"
    again = fresh.generate(IDS[0], seed=1, max_tokens=3)
    assert (again, again.reused_tokens) == (answer, 10)


def test_adapters(llama, tmp_path):
    want, adapter = expected("peft-llama"), llama.load_adapter(FIXTURES / "peft-llama")
    ids, logits = want["input_ids"], want["logits_lora"]
    close(llama(ids, adapter=adapter).logits, logits)
    assert np.abs(llama(ids).logits - logits).max() > 0.01
    session = llama.session(adapter=adapter)
    session.append(ids)
    close(llama.restore(session.to_bytes(), adapter=adapter).session.logits, logits[-1])
    scores = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    close(llama.score(ids, adapter=adapter), scores[range(len(ids) - 1), ids[1:]])
    libomni.export(llama.path, tmp_path / "merged", adapter=FIXTURES / "peft-llama")
    merged = libomni.Model(tmp_path / "merged", backend="reference")(ids).logits
    assert np.abs(merged - logits).max() < np.abs(llama(ids).logits - logits).max() / 10
