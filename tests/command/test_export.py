"""omni export, and --lora in the commands that run a model."""

import json
import signal
import struct
import time

from harness import VOCAB, Case, main, read_safetensors, safetensors


class Export(Case):
    def setUp(self):
        super().setUp()
        self.model = self.chain_model()
        self.out = self.folder / "out"
        # With this adapter, "1" is followed by "2" in place of "a".
        a, b = [0.0] * VOCAB, [0.0] * VOCAB
        a[ord("1")] = b[ord("2")] = 1.0
        self.lora = self.folder / "lora.safetensors"
        pair = {"lm_head.lora.A.weight": ([1, VOCAB], a), "lm_head.lora.B.weight": ([VOCAB, 1], b)}
        self.lora.write_bytes(safetensors(pair))

    def test_a_merged_folder_answers_as_the_adapter_does(self):
        self.assertEqual(self.omni("export", self.model, "--out", self.out, "--lora", self.lora), b"")
        self.assertEqual(self.omni("run", self.model, "-p", "x"), b"abc")
        self.assertEqual(self.omni("run", self.out, "-p", "x"), b"2s")

    def test_lora_in_eval_and_bench(self):
        words = "--tokens", ord("1"), "--out", "-", "--lora", self.lora
        logits = read_safetensors(self.omni("eval", self.model, *words))["logits"][1]
        self.assertEqual(logits.index(max(logits)), ord("2"))
        self.omni("bench", self.model, "--prompt=4", "--generate=2", "--lora", self.lora)
        self.omni("bench", self.model, "--lora", "absent.pth", status=1, says="absent.pth")

    def test_lora_in_run_and_chat(self):
        self.assertEqual(self.omni("run", self.model, "-p", "x", "--lora", self.lora), b"2s")
        self.assertEqual(self.omni("chat", self.model, "--lora", self.lora, text=b"x\n"), b"2s\n")

    def test_refusals(self):
        self.omni("export", self.model, status=2, says="--out")
        self.omni("export", self.model, "-o", self.out, "--weights=q4", status=2, says="precision")
        self.omni("export", self.model, "--out", self.model, status=1, says="not empty")

    def test_ctrl_c_leaves_nothing(self):
        # A sparse embedding of 4 GB keeps the export busy.
        weights, config = self.model / "model.safetensors", self.model / "config.json"
        tensors = read_safetensors(weights.read_bytes())
        del tensors["model.embed_tokens.weight"], tensors["lm_head.weight"]
        small = safetensors(tensors)
        start = 8 + struct.unpack_from("<Q", small)[0]
        header, data, rows = json.loads(small[8:start]), small[start:], 1 << 22
        end = len(data) + rows * VOCAB * 4
        entry = {"dtype": "F32", "shape": [rows, VOCAB], "data_offsets": [len(data), end]}
        text = json.dumps(header | {"model.embed_tokens.weight": entry}).encode()
        with weights.open("wb") as file:
            file.write(struct.pack("<Q", len(text)) + text + data)
            file.truncate(8 + len(text) + end)
        changes = {"vocab_size": rows, "tie_word_embeddings": True}
        config.write_text(json.dumps(json.loads(config.read_text()) | changes))

        def restore():
            signal.signal(signal.SIGINT, signal.SIG_DFL)

        process = self.start("export", self.model, "--out", self.out, preexec_fn=restore)
        while not (self.out / "model.safetensors.partial").exists():
            self.assertIsNone(process.poll())
            time.sleep(0.001)
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(timeout=120), -signal.SIGINT)
        self.assertFalse(self.out.exists())


if __name__ == "__main__":
    main()
