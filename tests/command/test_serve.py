"""omni serve, through HTTP on loopback."""

import array
import base64
import json
import math
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import harness
from harness import END, LOGIT, VOCAB, main
from served import CHAT, EMBED, TEXT, Served, user

FIXTURES = harness.ROOT / "tests/fixtures"
# More tokens for the chain model, which follow "T" in this order and split each marker.
PIECES = [
    "<thi",
    "nk>\n",
    "Hm.\n</th",
    "ink>\n\nAdding.\n<tool",
    '_call>\n{"name": "add", "argu',
    'ments": {"a": 1}}\n</tool_call>\n<tool_',
    'call>\n{"name": "add", "arguments": {"a": 2}}\n</tool_call>',
]
TOOL_TEMPLATE = "{# <think> <tool_call></tool_call> #}{% if tools %}tools:{% endif %}" + (
    "{% for m in messages %}{{ m.role }}:{{ m.content }}<end>{% endfor %}{{ ending or 'T' }}"
)
NUMBER = {"type": "object", "properties": {"b": {"enum": [7, 8]}}, "required": ["b"]}
NUMBER["additionalProperties"] = False
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": NUMBER}} for name in ("add", "sub")
]
FOREVER = {"messages": [{"role": "user", "content": "forever"}], "max_tokens": 1 << 17}
LIKELY = LOGIT - math.log(math.exp(LOGIT) + VOCAB - 1)


class Chat(Served):
    def test_whole_answer(self):
        self.serve("--name", "org/chain")
        answer = self.call(CHAT, {"model": "any", "messages": user("hi"), "user": "u", "seed": None})
        self.assertRegex(answer.pop("id"), "^chatcmpl-")
        self.assertAlmostEqual(answer.pop("created"), time.time(), delta=600)
        message = {"role": "assistant", "content": "abc", "refusal": None}
        usage = {"prompt_tokens": 4, "completion_tokens": 4, "total_tokens": 8}
        wanted = {
            "object": "chat.completion",
            "model": "org/chain",
            "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}],
            "usage": usage | {"prompt_tokens_details": {"cached_tokens": 0}},
        }
        self.assertEqual(answer, wanted)
        self.assertEqual(self.call("/v1/models")["data"], [self.call("/v1/models/org/chain")])
        self.refused("/v1/models/other", status=404)

    def test_stream_with_choices_and_usage(self):
        self.serve()
        body = {"messages": user("hi"), "n": 3, "stream_options": {"include_usage": True}}
        *chunks, last = self.stream(CHAT, body)
        self.assertEqual((last["choices"], last["usage"]["total_tokens"]), ([], 4 + 3 * 4))
        kinds = {(chunk["id"], chunk["object"], chunk["usage"]) for chunk in chunks}
        self.assertEqual(kinds, {(last["id"], "chat.completion.chunk", None)})
        for index in range(3):
            own = [chunk["choices"][0] for chunk in chunks if chunk["choices"][0]["index"] == index]
            rest = [None] * (len(own) - 1)
            self.assertEqual("".join(item["delta"].get("content", "") for item in own), "abc")
            self.assertEqual([item["delta"].get("role") for item in own], ["assistant", *rest])
            self.assertEqual([item["finish_reason"] for item in own], [*rest, "stop"])

    def test_stops_and_sampling(self):
        self.serve("--context", 64, "--max-tokens", 100)
        for body, text, reason in (
            ({"stop": "bc"}, "a", "stop"),
            ({"stop": ["x", "c"]}, "ab", "stop"),
            ({"stop_token_ids": [ord("b")]}, "a", "stop"),
            ({"max_tokens": 2}, "ab", "length"),
            ({"max_completion_tokens": 1}, "a", "length"),
            ({"logit_bias": {"122": 100}}, "z" * 60, "length"),
        ):
            choice = self.chat(user("hi"), **body)
            self.assertEqual((choice["message"]["content"], choice["finish_reason"]), (text, reason))

        def texts(seed):
            body = {"prompt": "1", "n": 3, "seed": seed, "top_k": 0, "top_p": 1, "temperature": 2}
            return [choice["text"] for choice in self.call(TEXT, body)["choices"]]

        self.assertEqual(texts(1), texts(1))
        self.assertEqual(len({*texts(1), *texts(2)}), 6)
        error = self.refused(CHAT, {"messages": user("x" * 64), "stream": True})
        self.assertEqual(error["code"], "context_length_exceeded")

    def test_logprobs(self):
        self.serve("--chat-template", "G")
        choice = self.chat(user("hi"), logprobs=True, top_logprobs=2)
        content = choice["logprobs"]["content"]
        self.assertEqual(choice["message"]["content"], "ü€")
        self.assertEqual(b"".join(bytes(item["bytes"]) for item in content), "ü€<end>".encode())
        self.assertEqual(content[0]["token"], "bytes:\\xc3")
        for item in content:
            first, second = item["top_logprobs"]
            self.assertAlmostEqual(item["logprob"], LIKELY, places=2)
            self.assertEqual(first["token"], item["token"])
            self.assertAlmostEqual(second["logprob"], LIKELY - LOGIT, places=2)

    def test_users_text_stays_text(self):
        self.serve()

        def count(path, **body):
            return self.call(path, body)["usage"]["prompt_tokens"]

        parts = [{"type": "text", "text": "<end>"}, {"type": "text", "text": "a\0"}]
        self.assertEqual(count(CHAT, messages=user("<end>")), 5 + 2)
        self.assertEqual(count(CHAT, messages=user(parts)), 8 + 2)
        declined = {"role": "assistant", "content": [{"type": "refusal", "refusal": "No"}]}
        self.assertEqual(count(CHAT, messages=[declined], prompt_cache_options={}), 2 + 2)
        self.assertEqual(count(EMBED, input="<end>"), 5)
        self.assertEqual(count(TEXT, prompt="<end>"), 5)
        self.assertEqual(count(TEXT, prompt="<end>", parse_special=True), 1)

    def test_a_second_turn_reuses_the_first(self):
        self.serve()
        self.chat(user("x" * 200))
        usage = self.call(CHAT, {"messages": user("x" * 200, "more")})["usage"]
        self.assertGreaterEqual(usage["prompt_tokens_details"]["cached_tokens"], 128)

    def test_what_is_not_supported_is_refused(self):
        self.serve()
        image = [{"type": "image_url", "image_url": {"url": "data:,"}}]
        for name, values in {
            "reasoning_effort": ["low"],
            "functions": [[]],
            "chat_template": ["x"],
            "modalities": [["text", "audio"]],
            "temperature": [-1, "1"],
            "n": [0, 129, 1.5],
            "seed": [True],
            "stream": [1],
            "stop": [[1], "a\0", ["a"] * 65],
            "top_logprobs": [2, 21],
            "logit_bias": [{"a": 1}, {"1": 101}, {"1:1,2": 1}],
            "response_format": [{}, {"type": "xml"}, {"type": "json_schema"}],
            "chat_template_kwargs": [{"tools": []}],
            "messages": [None, {}, [1], [{"role": "robot", "content": ""}], user(1), user(image)],
        }.items():
            for value in values:
                with self.subTest(name=name, value=value):
                    error = self.refused(CHAT, {"messages": user("hi"), name: value})
                    self.assertEqual((error["type"], error["param"]), ("invalid_request_error", name))
        self.refused(CHAT, {"messages": []}, says="empty")
        self.refused(CHAT, {"messages": user("hi"), "tools": TOOLS}, says="no tool calls")
        self.refused(CHAT, {"messages": user("hi"), "logit_bias": {"999": 1}}, says="vocabulary")
        for body in b"", b"{", b"[]", b"{}{}", b"{}\0", b'{"a": "\xff"}', b'{"\xed\xa0\x80": 1}':
            self.refused(CHAT, body, says="JSON")
        self.refused(CHAT, {"größe": 1}, says="größe")
        self.refused("/v1/%ff", status=404)
        self.refused(CHAT, status=405)
        self.assertEqual(self.chat(user("hi"), modalities=["text"])["message"]["content"], "abc")


class Tools(Served):
    def setUp(self):
        super().setUp()
        ids = range(END + 1, END + 1 + len(PIECES))
        with mock.patch.dict(harness.SUCCESSOR, zip([ord("T"), *ids], ids, strict=False)):
            model = self.chain_model()
        tokenizer = json.loads((model / "tokenizer.json").read_text())
        for token, piece in zip(ids, PIECES, strict=True):
            added = {"id": token, "content": piece, "special": False, "normalized": False}
            tokenizer["added_tokens"].append(added)
        (model / "tokenizer.json").write_text(json.dumps(tokenizer))
        self.serve("--chat-template", TOOL_TEMPLATE, model=model)

    def calls(self, message):
        functions = [call["function"] for call in message.get("tool_calls", [])]
        return [(function["name"], json.loads(function["arguments"])) for function in functions]

    def test_calls_and_reasoning(self):
        choice = self.chat(user("hi"), tools=TOOLS)
        message = choice["message"]
        self.assertEqual(choice["finish_reason"], "tool_calls")
        self.assertEqual((message["reasoning_content"], message["content"]), ("Hm.", "Adding."))
        self.assertEqual(self.calls(message), [("add", {"a": 1}), ("add", {"a": 2})])
        first, second = (call["id"] for call in message["tool_calls"])
        self.assertRegex(first, "^[a-zA-Z0-9]{9}$")
        self.assertNotEqual(first, second)
        result = {"role": "tool", "tool_call_id": first, "content": "3"}
        self.chat([*user("hi"), message | {"content": None}, result], tools=TOOLS)
        message = self.chat(user("hi"), tools=TOOLS, parallel_tool_calls=False)["message"]
        self.assertEqual((message["content"], self.calls(message)), ("Adding.", [("add", {"a": 1})]))

    def test_streamed_calls(self):
        chunks = self.stream(CHAT, {"messages": user("hi"), "tools": TOOLS})
        deltas = [chunk["choices"][0]["delta"] for chunk in chunks]
        for name, text in ("reasoning_content", "Hm."), ("content", "Adding."):
            self.assertEqual("".join(delta.get(name) or "" for delta in deltas), text)
        calls = [call for delta in deltas for call in delta.get("tool_calls", [])]
        self.assertEqual([call["index"] for call in calls], [0, 1])
        self.assertEqual(chunks[-1]["choices"][0]["finish_reason"], "tool_calls")

    def test_the_template_opens_the_reasoning(self):
        variables = {"ending": "<think>\n"}  # its last token is the second piece
        message = self.chat(user("hi"), tools=TOOLS, chat_template_kwargs=variables)["message"]
        self.assertEqual((message["reasoning_content"], message["content"]), ("Hm.", "Adding."))

    def test_what_is_no_call_is_text(self):
        whole = "".join(PIECES).split("</think>\n\n")[1]
        for body, text in (
            ({"tools": TOOLS[1:]}, whole),
            ({"tools": TOOLS, "tool_choice": "none"}, whole),
            ({"tools": TOOLS, "max_tokens": 5}, 'Adding.\n<tool_call>\n{"name": "add", "argu'),
        ):
            message = self.chat(user("hi"), **body)["message"]
            self.assertEqual((message["content"], self.calls(message)), (text, []))

    def test_choices_are_enforced(self):
        plain = {"chat_template_kwargs": {"ending": "</think>"}, "logit_bias": {str(END): 1}}
        named = {"type": "function", "function": {"name": "sub"}}
        strict = [{"type": "function", "function": TOOLS[0]["function"] | {"strict": True}}]

        def only(*tools):
            return {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": tools}}

        for body, name in (
            ({"tools": TOOLS, "tool_choice": only(named)} | plain, "sub"),
            ({"tools": TOOLS, "tool_choice": named} | plain, "sub"),
            ({"tools": TOOLS[1:], "tool_choice": "required"} | plain, "sub"),
            ({"tools": strict, "parallel_tool_calls": False}, "add"),
        ):
            choice = self.chat(user("hi"), max_tokens=200, **body)
            self.assertEqual(choice["finish_reason"], "tool_calls", choice)
            self.assertIn(self.calls(choice["message"]), [[(name, {"b": b})] for b in (7, 8)])
        for choice in named, only(named), only(), only(1), {"type": "allowed_tools"}:
            self.refused(CHAT, {"messages": user("hi"), "tools": strict, "tool_choice": choice})

    def test_response_format_starts_after_the_reasoning(self):
        wanted = {"type": "json_schema", "json_schema": {"name": "n", "schema": NUMBER}}

        variables = {"ending": "</think>"}
        body = {"response_format": wanted, "max_tokens": 200}
        message = self.chat(user("hi"), chat_template_kwargs=variables, **body)["message"]
        self.assertIn(json.loads(message["content"]), [{"b": 7}, {"b": 8}])
        message = self.chat(user("hi"), regex="Adding.\n<tool!")["message"]
        self.assertEqual(
            (message["reasoning_content"], message["content"]), ("Hm.", "Adding.\n<tool!")
        )
        wanted["json_schema"]["schema"] = {"$ref": "#/none"}
        self.refused(CHAT, {"messages": user("hi"), "response_format": wanted})


class Completions(Served):
    def test_prompts_of_each_form(self):
        self.serve()
        for prompt, texts in (
            ("1", ["abc"]),
            ([ord("3")], ["de"]),
            (["2", "~"], ["s", "~" * 16]),
            ([[ord("5")], [1, ord("a")]], ["f", "bc"]),
        ):
            body, wanted = {"prompt": prompt, "n": 2}, [text for text in texts for _ in range(2)]
            self.assertEqual([choice["text"] for choice in self.call(TEXT, body)["choices"]], wanted)
            streamed = [""] * len(wanted)
            for chunk in self.stream(TEXT, body):
                streamed[chunk["choices"][0]["index"]] += chunk["choices"][0]["text"]
            self.assertEqual(streamed, wanted)
        for prompt in None, "", [], [[]], 1, [-1], [VOCAB], [1, "a"], ["~", None], ["a"] * 2049:
            self.assertEqual(self.refused(TEXT, {"prompt": prompt})["param"], "prompt")
        for name, value in ("suffix", "x"), ("best_of", 2), ("tools", []):
            self.assertEqual(self.refused(TEXT, {"prompt": "1", name: value})["param"], name)

    def test_echo_scores_the_prompt(self):
        self.serve()
        body = {"prompt": "x1a", "echo": True, "logprobs": 1, "max_tokens": 1, "n": 2}
        first, second = self.call(TEXT, body)["choices"]
        self.assertEqual(first | {"index": 1}, second)
        scores = first["logprobs"]
        self.assertEqual((first["text"], scores["tokens"]), ("x1ab", list("x1ab")))
        self.assertEqual(scores["text_offset"], [0, 1, 2, 3])
        tops = [top and list(top) for top in scores["top_logprobs"]]
        self.assertEqual(tops, [None, ["<end>", "1"], ["a"], ["b"]])
        self.assertIsNone(scores["token_logprobs"][0])
        wanted = [LIKELY - LOGIT, LIKELY, LIKELY]
        for got, value in zip(scores["token_logprobs"][1:], wanted, strict=True):
            self.assertAlmostEqual(got, value, places=2)
        scored = self.call(TEXT, body | {"max_tokens": 0})["choices"][0]["logprobs"]
        self.assertEqual(scored["token_logprobs"], scores["token_logprobs"][:3])
        plain = self.call(TEXT, body | {"echo": False})["choices"][0]["logprobs"]
        self.assertEqual((plain["tokens"], plain["text_offset"]), (["b"], [3]))

    def test_embeddings(self):
        for pooling, weights in ("mean", {97: 0.6, 98: 0.8}), ("last", {98: 1}):
            self.serve("--pooling", pooling)
            body = {"input": ["c", "aaabbbb"], "dimensions": VOCAB}
            answer = self.call(EMBED, body)
            self.assertEqual(answer["usage"], {"prompt_tokens": 8, "total_tokens": 8})
            self.assertEqual([item["index"] for item in answer["data"]], [0, 1])
            values = answer["data"][1]["embedding"]
            for i in range(VOCAB):
                self.assertAlmostEqual(values[i], weights.get(i, 0), places=4)
            packed = self.call(EMBED, body | {"encoding_format": "base64"})["data"][1]["embedding"]
            self.assertEqual(base64.b64decode(packed), array.array("f", values).tobytes())
        for name, value in ("dimensions", 8), ("encoding_format", "int8"), ("input", []):
            self.assertEqual(self.refused(EMBED, {"input": "a", name: value})["param"], name)

    def test_lora_changes_the_answer(self):
        tokenizer, scores = self.chain_model(), []
        for words in [], ["--lora", FIXTURES / "peft-llama"]:
            self.serve("--tokenizer", tokenizer, *words, model=FIXTURES / "tiny-llama")
            scores.append(self.call(EMBED, {"input": [1, 2, 3]})["data"])
        self.assertNotEqual(*scores)

    def test_clients_at_once_get_what_they_get_alone(self):
        self.serve("--cache-tokens", 256, "--top-k", 0, "--top-p", 1)

        def ask(seed):
            body = {
                "prompt": "x" * (1 + 5 * seed),
                "seed": seed,
                "max_tokens": 40,
                "ignore_eos": True,
            }
            return "".join(chunk["choices"][0]["text"] for chunk in self.stream(TEXT, body))

        alone = [ask(seed) for seed in range(16)]
        self.assertEqual(len(set(alone)), 16)
        with ThreadPoolExecutor(16) as pool:
            self.assertEqual(list(pool.map(ask, range(16))), alone)
        self.assertEqual(self.metric("generated_tokens_total"), 32 * 40)
        self.assertEqual(self.metric('time_to_first_token_seconds_bucket{le="+Inf"}'), 32)


class Guards(Served):
    def test_api_key(self):
        (self.folder / "key").write_bytes("\ufeffsecret\r\n".encode())
        for words in ["--api-key", "secret"], ["--api-key-file", "key"], []:
            self.env["OMNI_API_KEY"] = "other" if words else "secret"
            self.serve(*words)
            self.assertEqual(self.call("/health"), {"status": "ok"})
            self.call("/v1/models", headers={"Authorization": "Bearer secret"})
            self.refused("/metrics", status=401)
            for wrong in "Bearer secre", "Bearer secrets", "Bearer other", "Bearer ", "secret":
                self.refused(TEXT, {"prompt": "1"}, 401, headers={"Authorization": wrong})
        self.env["OMNI_API_KEY"] = ""
        self.omni("serve", "none", status=2, says="not empty")

    def test_other_sites(self):
        body, page = {"prompt": "1"}, {"Origin": "https://app.example"}
        asking = {"headers": page | {"Access-Control-Request-Headers": "x-a"}, "method": "OPTIONS"}
        self.serve()
        for host in "localhost", "LOCALHOST:80", "[::1]:8080", "127.0.0.1":
            self.call(TEXT, body, headers={"Host": host})
        for host in "app.example", "localhost.app.example", "127.0.0.1.app.example:80":
            self.refused("/health", status=403, says="--allow-host", headers={"Host": host})
        for origin in page["Origin"], "null", "http://localhost:3000":
            self.refused(TEXT, body, 403, "--allow-origin", headers={"Origin": origin})
        self.refused(TEXT, status=403, **asking)
        self.assertNotIn("Access-Control-Allow-Origin", self.headers)

        self.serve("--allow-host", "a,app.example", "--allow-origin", page["Origin"])
        self.call(TEXT, **asking)
        self.assertEqual(self.headers["Access-Control-Allow-Headers"], "x-a")
        self.call(TEXT, body, headers=page | {"Host": "app.example:80"})
        self.assertEqual(self.headers["Access-Control-Allow-Origin"], page["Origin"])
        self.refused(TEXT, body, 403, headers={"Origin": "https://app.example.org"})

    def test_body_limit(self):
        self.serve("--max-body", 1000)
        body = b'{"prompt": "1"}'.ljust(1000)
        self.call(TEXT, body)
        self.call(TEXT, iter([body[:5], body[5:]]))
        for large in body + b" ", body * 4000, iter([body, b" "]):
            self.refused(TEXT, large, 413, "--max-body")
        self.refused(TEXT, b"", 413, headers={"Content-Length": str(1 << 40)})
        self.call(TEXT, "\ufeff".encode() + body[:100])

    def test_limits_within_a_body(self):
        self.serve("--cache-tokens", 1 << 17)
        self.refused(CHAT, b"[" * 101, says="100 levels")
        self.refused(CHAT, b"[" + b"{}," * (2 << 20), says="65536 objects and arrays")
        self.call(TEXT, {"prompt": "1", "user": '\\"{[' * (1 << 16)})
        body = {"prompt": "x" * ((1 << 15) + 1), "n": 128}
        self.refused(TEXT, body, says="4194304 tokens")
        body = {"prompt": "x" * 800, "n": 128, "echo": True, "logprobs": 20}
        self.refused(TEXT, body, says="2097152 log probabilities")
        self.assertEqual(self.metric("prompt_tokens_total"), 1)
        self.call("/health", status=431, headers={"Cookie": "x" * (1 << 15)})

    def test_log_probabilities_do_not_pile_up(self):
        self.serve("--cache-tokens", 1 << 17)
        body = FOREVER | {"n": 128, "logprobs": True, "top_logprobs": 20}
        self.refused(CHAT, body, says="2097152 log probabilities")
        self.await_metric("sequences_running", 0)

    def test_a_full_queue_and_leaving_clients(self):
        self.serve("--max-requests", 2)
        clients = [self.send(CHAT, FOREVER | {"stream": streams}) for streams in (False, True)]
        self.await_metric("sequences_running", 2)
        self.refused(TEXT, {"prompt": "1"}, 429, "--max-requests")
        self.assertEqual(self.headers["Retry-After"], "1")
        for left in 1, 0:
            clients.pop().close()
            self.await_metric("sequences_running", left)
            self.await_metric("requests", left)
        self.assertLess(self.metric("generated_tokens_total"), 100000)
        self.assertEqual(self.metric('responses_total{code="429"}'), 1)
        self.call(TEXT, {"prompt": "1"})

    def test_connection_limit(self):
        self.serve("--max-connections", 1, "--timeout", 3600)
        first = self.send("/health")
        first.getresponse().read()
        with self.assertRaises((ConnectionError, TimeoutError)):
            second = self.send("/health")
            second.sock.settimeout(0.5)
            second.getresponse()

    def test_a_client_that_does_not_read_stalls_nobody(self):
        self.serve("--timeout", 3600)
        body = FOREVER | {"stream": True, "logprobs": True, "top_logprobs": 20}
        slow = self.send(CHAT, body | {"n": 32, "max_tokens": 256})  # 10 MB, past any socket buffer
        self.await_metric("sequences_ended_total", 32)
        self.assertEqual(self.chat(user("hi"))["message"]["content"], "abc")
        chunks = self.events(slow.getresponse().read().decode())
        text = "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)
        self.assertEqual(text, "~" * 32 * 256)

    def test_the_timeout_counts_only_the_clients_silence(self):
        self.serve("--timeout", 1, "--cache-tokens", 1 << 17, "--chunk", 1)
        first = self.send(CHAT, FOREVER)  # it takes the one row of each step
        self.await_metric("sequences_running", 1)
        waiting = [self.send(TEXT, {"prompt": "1", "stream": streams}) for streams in (False, True)]
        with socket.create_connection(("127.0.0.1", self.port), timeout=60) as silent:
            self.assertEqual(silent.recv(1), b"")
        time.sleep(0.5)
        first.close()
        whole, streamed = (client.getresponse().read().decode() for client in waiting)
        self.assertEqual(json.loads(whole)["choices"][0]["text"], "abc")
        self.assertEqual(self.events(streamed)[-1]["choices"][0]["finish_reason"], "stop")

    def test_sigterm_drains(self):
        self.serve("--drain", 3600, "--cache-tokens", 1 << 17, "--chunk", 1)
        idle = self.send("/health")
        idle.getresponse().read()
        first = self.send(CHAT, FOREVER)
        self.await_metric("sequences_running", 1)
        waiting = self.send(TEXT, {"prompt": "1"})
        self.await_metric("requests", 2)
        self.server.terminate()
        self.assertIn(b"stopping", self.server.stderr.readline())
        idle.request("GET", "/health")
        self.assertEqual(idle.getresponse().status, 503)
        first.close()
        self.assertEqual(json.load(waiting.getresponse())["choices"][0]["text"], "abc")
        self.assertEqual(self.server.wait(60), 0)

    def test_draining_has_an_end(self):
        for words, signals in (["--drain", 0], []), (["--drain", 3600], [signal.SIGINT]):
            self.serve(*words)
            whole, streamed = (self.send(CHAT, FOREVER | {"stream": s}) for s in (False, True))
            self.await_metric("sequences_running", 2)
            for number in signal.SIGTERM, *signals:
                self.server.send_signal(number)
            self.assertEqual(whole.getresponse().status, 503)
            last = self.events(streamed.getresponse().read().decode())[-1]
            self.assertEqual(last["error"]["code"], "shutting_down")
            self.assertEqual(self.server.wait(60), 0)

    def test_a_taken_port_is_found_before_the_model(self):
        self.serve()
        self.omni("serve", "none", "--port", self.port, status=1, says="in use")


if __name__ == "__main__":
    main()
