"""Ray Data and Ray Serve on a cluster of two nodes, against one process."""

import json
import os
import signal
import time
from http.client import HTTPConnection

import numpy as np
from conftest import FIXTURES

import libomni

LLAMA, OPTIONS = FIXTURES / "tiny-llama", {"max_tokens": 12, "ignore_eos": True}
ROWS = [{"id": i, "ids": [1 + (i * k) % 130 for k in range(2 + i % 17)]} for i in range(96)]


def test_a_job_equals_one_process_and_survives_a_killed_worker(cluster, tmp_path):
    import ray

    from libomni.ray import data

    class Witness(dict):
        """Options that note who computes each row. One worker dies amid a batch, once both ran."""

        def keys(self):
            node = ray.get_runtime_context().get_node_id()
            (tmp_path / f"node-{node}").touch()
            while len(list(tmp_path.glob("node-*"))) < 2:
                time.sleep(0.05)
            self.rows = getattr(self, "rows", 0) + 1
            if self.rows == 12:
                try:
                    (tmp_path / "killed").touch(exist_ok=False)
                    os.kill(os.getpid(), signal.SIGKILL)
                except FileExistsError:
                    pass
            return super().keys()

        def __iter__(self):  # or ** would bypass keys()
            return super().__iter__()

    rows = data.generate(
        ray.data.from_items(ROWS, override_num_blocks=12),
        LLAMA,
        "ids",
        options=Witness(OPTIONS),
        option_columns={"seed": "id"},
        workers=2,
        batch_size=8,
    ).take_all()
    assert (tmp_path / "killed").exists() and len(list(tmp_path.glob("node-*"))) == 2
    model = libomni.Model(LLAMA)
    want = [(row["id"], model.generate(row["ids"], seed=row["id"], **OPTIONS).tokens) for row in ROWS]
    assert sorted((row["id"], row["generated_tokens"]) for row in rows) == want


def test_scores_chat_and_bad_rows(cluster, chain_folder, chain):
    import ray

    from libomni.ray import data

    texts = ["1abc", "5g", None]
    rows = [{"text": text, "messages": [{"role": "user", "content": "hi"}]} for text in texts]
    scored = data.score(
        ray.data.from_items(rows, override_num_blocks=1), chain_folder, keep_errors=True
    )
    *good, bad = data.chat(scored, chain_folder).take_all()
    for row, text in zip(good, texts[:2], strict=True):
        assert row["logprobs"] == chain.score(text).tolist()
        assert (row["logprob"], row["error"]) == (sum(row["logprobs"]), None)
    assert (bad["logprob"], bad["error"], bad["generated_text"]) == (
        None,
        "column text is null",
        "abc",
    )


def test_serve(port, chain_folder, chain):
    from ray import serve

    from libomni.ray.serve import application

    def post(body, kind="application/json"):
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request("POST", "/", json.dumps(body), {"Content-Type": kind})
        response = connection.getresponse()
        return response.status, [json.loads(line) for line in response]

    handle = serve.run(application(chain_folder))
    answers = [handle.generate.remote(prompt, max_tokens=5) for prompt in "13~"]
    assert [each.result() for each in answers] == chain.generate_batch([*"13~"], max_tokens=5)
    assert handle.chat.remote("hi").result() == chain.chat("hi")
    streams = handle.options(stream=True)
    assert list(streams.generate_stream.remote("G")) == list(chain.generate("G", stream=True))
    assert "".join(map(str, streams.chat_stream.remote("hi"))) == "abc"
    np.testing.assert_equal(handle.score.remote("1ab").result(), chain.score("1ab"))
    np.testing.assert_equal(handle.embed.remote("1ab").result(), chain.embed("1ab"))

    status, (answer,) = post({"prompt": "<end>1", "max_tokens": 2})
    assert (status, answer["text"], answer["prompt_tokens"]) == (200, "ab", 6)
    _, chunks = post({"messages": "hi", "stream": True})
    assert [chunk["text"] for chunk in chunks] == [*"abc", "", ""]
    for bad in [], {"prompt": "1", "top_p": 2}, {"messages": "a", "chat_template": "x"}:
        assert post(bad)[0] == 400
    assert post({"prompt": "1"}, "text/plain")[0] == 415
