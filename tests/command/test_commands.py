import json
import math
import os
import resource
from pathlib import Path

from harness import END, LOGIT, ROOT, SUCCESSOR, VOCAB, Case, main, read_safetensors

COMMANDS = "run", "chat", "serve", "tokenize", "eval", "bench", "info", "backends", "pull"


def commas(values):
    return ",".join(str(int(value)) for value in values)


class Usage(Case):
    def test_help(self):
        overview = self.omni("--help").decode()
        for name in COMMANDS:
            self.assertIn(f"  {name} ", overview)
            text = self.omni(name, "--help").decode()
            self.assertTrue(text.startswith(f"Usage: omni {name} "))
            self.assertLessEqual(max(map(len, text.splitlines())), 100)
        self.assertIn(b"--top-k N", self.omni("help", "run"))
        self.assertNotIn(b"--top-k", self.omni("help", "eval"))
        self.assertRegex(self.omni("--version"), rb"^omni \d+\.\d+\.\d+\n$")

    def test_wrong_usage_is_found_before_the_model(self):
        for words, says in (
            ("", "Usage"),
            ("walk", "unknown command"),
            ("run m --colour", "--colour"),
            ("run m -p", "requires an argument"),
            ("run m", "give a prompt"),
            ("run m n -p x", 'unexpected argument "n"'),
            ("run m -p x -f y", "not both"),
            ("run m -p x --raw --system s", "--raw"),
            ("run m -p x --top-p 2", "top_p"),
            ("run m -p x -n many", "max_tokens"),
            ("run m -p x --weights=q5", "q8|q4"),
            ("run m -p x --no-raw=true", "--no-raw"),
            ("tokenize -p x", "name a model"),
            ("tokenize m -p x --top-k 1", "--top-k"),
            ("eval m --tokens 1", "--out"),
            ("eval m --tokens 1,x --out o", "--tokens"),
            ("eval m --tokens 1.5 --out o", "not a token id"),
            ("eval m --tokens 4294967297 --out o", "not a token id"),
            ("eval m -f x --keep 1", "--keep"),
            ("bench m --repeat 0", "--repeat"),
            ("bench m --prompt 0 --generate 0", "nothing"),
            ("backends m", "unexpected"),
            ("pull ../m", "owner/name"),
        ):
            with self.subTest(words):
                self.assertEqual(self.omni(*words.split(), status=2, says=says), b"")

    def test_failed_write_to_stdout(self):
        model = self.chain_model()
        reader, closed = os.pipe()
        os.close(reader)
        with open("/dev/full", "wb") as full, open(closed, "wb") as pipe:
            for words in ["--help"], ["run", "-h"], ["info", model], ["run", model, "-p", "forever"]:
                self.omni(*words, stdout=full, status=1, says="cannot write to stdout")
                self.omni(*words, stdout=pipe, status=1)


class Run(Case):
    def setUp(self):
        super().setUp()
        self.model = self.chain_model()

    def run_model(self, *words, **options):
        return self.omni("run", self.model, *words, **options).decode()

    def test_prompt_sources(self):
        (self.folder / "prompt").write_text("hi")
        self.assertEqual(self.run_model("-p", "hi", says="prompt: 4 tokens"), "abc")
        self.assertNotIn("stopped", self.stderr)
        self.assertEqual(self.run_model("-f", "prompt", says="tokens/s"), "abc")
        self.assertEqual(self.run_model(text=b"hi"), "abc")
        self.assertEqual(self.run_model("-p", "hi", "--system", "be brief"), "s")
        self.run_model("-f", "absent", status=1, says="absent: No such file")
        self.run_model(text=b"\xff", status=1, says="UTF-8")

    def test_flag_forms(self):
        for words, wanted in (
            ("--raw", "ü€"),
            ("--raw=true --stop=€", "ü"),
            ("--raw --no-raw", "abc"),
            ("--raw=false --stop x --stop c", "ab"),
            ("-n2 --no-shortcuts --threads 1 --chunk=1 --backend reference", "ab"),
            ("--logit-bias 51:9 --max-tokens 2", "33"),
        ):
            self.assertEqual(self.run_model("-pG", *words.split()), wanted, words)

    def test_a_draft_model_is_reported(self):
        words = "-p", "forever", "-n", 9, "--draft", self.model, "--draft-tokens", 3
        self.assertEqual(self.run_model(*words, says="drafted: 6 tokens, 100% accepted"), "~" * 9)
        self.run_model(*words, "--no-shortcuts")
        self.assertNotIn("drafted", self.stderr)
        self.run_model("-p", "hi", "--draft", "absent", status=1, says="absent: no such file")

    def test_unusual_stops_are_reported(self):
        self.assertEqual(self.run_model("-p", "forever", "-n", 5, says="limit of 5 tokens"), "~" * 5)
        self.run_model("-p", "forever", "--context", 32, says="the context is full")
        self.run_model("-p", "x" * 40, "--context", 32, status=1, says="context")

    def test_seed(self):
        words = "-p", "hi", "--top-k", 0, "--temperature", 2, "--ignore-eos", "-n", 30, "--seed"
        self.assertEqual(self.run_model(*words, 1), self.run_model(*words, 1))
        self.assertNotEqual(self.run_model(*words, 1), self.run_model(*words, 2))

    def test_failures_name_their_cause(self):
        self.run_model("-p", "hi", "--backend", "absent", status=1, says="absent")
        self.omni("run", "-p", "hi", status=1, says="HuggingFaceTB/SmolLM2-135M-Instruct")
        bare = self.chain_model(without=["tokenizer.json", "tokenizer_config.json"])
        self.omni("run", bare, "-p", "hi", status=1, says="no tokenizer")

    def test_trained_model(self):
        model = Path(os.environ.get("OMNI_TEST_DOWNLOADS", "/absent"), "SmolLM2-135M-Instruct")
        if not model.exists():
            self.skipTest("no SmolLM2-135M-Instruct under $OMNI_TEST_DOWNLOADS")
        words = "-p", "What is the capital of France?", "--temperature", 0, "-n", 12
        self.assertIn(b"Paris", self.omni("run", model.resolve(), *words))


class Tokenize(Case):
    def test_exact_bytes_without_weights(self):
        model = self.chain_model(without=["model.safetensors"])
        for text in b"", " é\r\n\0x\n".encode(), b"a " * 100_000:
            (self.folder / "text").write_bytes(text)
            self.assertEqual(json.loads(self.omni("tokenize", model, "-f", "text")), list(text))
        self.assertEqual(json.loads(self.omni("tokenize", model, text=b"<end>")), [END])
        plain = self.omni("tokenize", model, "--no-parse-special", "-p", "<end>")
        self.assertEqual(json.loads(plain), list(b"<end>"))


class Eval(Case):
    model = ROOT / "tests/fixtures/omni-dense"
    expected = read_safetensors((model / "expected.safetensors").read_bytes())
    tokens = commas(expected["input_ids"][1])

    def test_batch_continues_a_prefix(self):
        ids, (_, wanted) = self.expected["input_ids"][1], self.expected["hidden"]
        words = "--prefix", commas(ids[:30]), "--tokens", commas(ids[30:] * 2), "--batch", 2
        got = self.omni(
            "eval", self.model, *words, "--attentions", "--out", "-", "--backend=reference"
        )
        got = read_safetensors(got)
        self.assertEqual(got["attentions"][0][::3] + got["attentions"][0][4:], [2, 10, 40])
        for a, b in zip(got["hidden"][1], wanted[30 * 64 :] * 2, strict=True):
            self.assertAlmostEqual(a, b, delta=1e-4)
        self.omni("eval", self.model, *words[:5], 3, "--out", "o", status=2, says="3 sequences")

    def test_embeddings_from_a_file(self):
        wanted = self.evaluate("--outputs", "logits")["logits"]
        self.evaluate("--outputs", "hidden", "--layer", 0)
        words = "eval", self.model, "--backend=reference", "--out", "-", "--embeddings"
        got = read_safetensors(self.omni(*words, "out"))["logits"]
        self.assertEqual(got, ([1, *wanted[0]], wanted[1]))
        self.omni(*words, "out", "--tokens", "1,2", status=1, says="40 embeddings for 2 tokens")
        self.omni(*words, self.model / "config.json", status=1, says="config.json")

    def evaluate(self, *words):
        words = "--backend", "reference", "--tokens", self.tokens, "--out", "out", *words
        self.assertEqual(self.omni("eval", self.model, *words), b"")
        return read_safetensors((self.folder / "out").read_bytes())

    def assert_close(self, got, wanted):
        self.assertLess(math.dist(got, wanted), 1e-4 * math.hypot(*wanted))

    def test_tensors(self):
        got = self.evaluate("--labels=" + commas(self.expected["labels"][1]))
        self.assertEqual(sorted(got), ["hidden", "logits", "loss"])
        self.assertEqual(got["logits"][0], self.expected["logits"][0])
        for name, (_, values) in got.items():
            self.assert_close(values, self.expected[name][1])

    def test_logits_on_cpu(self):
        words = "--backend", "cpu", "--tokens", self.tokens, "--out", "-"
        got = read_safetensors(self.omni("eval", self.model, *words))["logits"][1]
        wanted = self.expected["logits"][1]
        self.assertLess(math.dist(got, wanted), 1e-3 * math.hypot(*wanted))

    def test_mask_keep_and_outputs(self):
        mask = commas(self.expected["attention_mask"][1])
        got = self.evaluate("--mask", mask, "--keep", 2, "--outputs", "logits")
        (_, vocab), wanted = self.expected["logits_masked"]
        self.assertEqual(list(got), ["logits"])
        self.assert_close(got["logits"][1], wanted[-2 * vocab :])

    def test_positions(self):
        count, wanted = len(self.expected["input_ids"][1]), self.expected["logits"][1]
        shifted = self.evaluate("--positions", commas(range(5, 5 + count)))
        self.assert_close(shifted["logits"][1], wanted)  # rotary attention sees only distances
        spread = self.evaluate("--positions", commas(range(0, 3 * count, 3)))
        self.assertGreater(math.dist(spread["logits"][1], wanted), 1e-3 * math.hypot(*wanted))

    def test_failures_leave_no_file(self):
        self.omni("eval", self.model, "--tokens", "1,999999", "--out", "out", status=1, says="999999")
        self.omni(
            *("eval", self.model, "--tokens", self.tokens, "--out", "out"),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
            status=1,
            says="out: File too large",
        )
        self.assertFalse((self.folder / "out").exists())

    def test_perplexity(self):
        model, text = self.chain_model(), b"1abc 3de ~~~ 1ab 2s 5f x1"
        (self.folder / "text").write_bytes(text)
        for window in 0, 7, 8:
            hits = [
                SUCCESSOR.get(text[t - 1]) == text[t]
                for t in range(1, len(text))
                if not window or t % window
            ]
            wanted = (VOCAB - 1 + math.exp(LOGIT)) / math.exp(LOGIT * sum(hits) / len(hits))
            words = "-f", "text", "--backend", "reference", "--context", window
            out = self.omni("eval", model, *words, says=f"scored {len(hits)} of {len(text)}")
            self.assert_close([float(out.removeprefix(b"perplexity:"))], [wanted])
        self.omni("eval", model, "-f", "-", text=b"x", status=1, says="at least 2 tokens")


class Describe(Case):
    def test_bench(self):
        model = self.chain_model()
        for prompt, generate, more in (8, 4, ""), (0, 4, "--depth 20"), (300, 0, "--sessions 3 -r2"):
            words = "--prompt", prompt, "--generate", generate, *more.split()
            result = json.loads(self.omni("bench", model, "--json", *words))
            for half, count in ("prompt", prompt), ("generate", generate):
                rate = result[half + "_tokens_per_second"]
                self.assertTrue(rate > 0 if count else rate is None, result)
        self.assertIn(b"generate_tokens_per_second", self.omni("bench", model, "-p0", "-n2"))

    def test_info(self):
        model = self.chain_model()
        self.assertEqual(json.loads(self.omni("info", model, "--json"))["vocab_size"], VOCAB)
        self.assertRegex(self.omni("info", model, "--threads", 1), rb"vocab_size +264\n")

    def test_backends(self):
        plugins = {plugin["name"]: plugin for plugin in json.loads(self.omni("backends", "--json"))}
        self.assertTrue(plugins["reference"]["devices"])
        self.assertIn(b"reference:0", self.omni("backends"))


if __name__ == "__main__":
    main()
