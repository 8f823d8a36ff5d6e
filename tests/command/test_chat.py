import fcntl
import os
import select
import termios
import time

from harness import Case, main


class Piped(Case):
    def chat(self, text, *words, **options):
        return self.omni("chat", self.chain_model(), *words, text=text, **options)

    def test_history(self):
        self.assertEqual(self.chat(b"hi\r\n\nmore\nlast", "-v"), b"abc\nde\nf\n")
        # hi<end>abc<end>more<end>de<end>last<end>5
        self.assertIn("prompt: 21 tokens", self.stderr)

    def test_commands(self):
        self.assertEqual(self.chat(b"hi\n/clear\n/usr\n/exit\nunread\n"), b"abc\nabc\n")
        self.assertEqual(self.chat(b"hi\n/clear\nhi\n", "--system", "be brief"), b"s\ns\n")

    def test_a_message_that_can_never_fit(self):
        text = b"hi\n" + b"x" * 40 + b"\nunread\n"
        self.assertEqual(
            self.chat(text, "--context", 32, status=1, says="context holds 32"), b"abc\n"
        )
        self.assertNotIn("dropped", self.stderr)

    def test_old_turns_are_dropped(self):
        # The answer tells how many messages are left: 1 gives abc, 2 s, 3 de and 5 f.
        text = b"x" * 20 + b"\nhi\n" + b"y" * 20 + b"\n"
        said = "dropped the 1 oldest turn to fit the context of 64 tokens"
        self.assertEqual(self.chat(text, "--context", 64, says=said), b"abc\nde\nde\n")
        self.assertEqual(self.chat(text, "--context", 64, "-n", 4), b"abc\nde\nf\n")
        out = self.chat(text, "--context", 64, "--system", "z" * 12, says="dropped the 2 oldest")
        self.assertEqual(out, b"s\n\ns\n")

    def test_save_and_load(self):
        self.chat(b"hi\nmore\n/save ~/a talk \n/clear\n/save empty\n", says="saved 4 messages")
        self.assertEqual(self.chat(b"/load a talk\nlast\n", "-v", says="loaded 4 messages"), b"f\n")
        self.assertIn("prompt: 21 tokens (12 reused)", self.stderr)
        self.assertEqual(self.chat(b"hi\n/load empty\n/saves\n"), b"abc\nabc\n")
        self.chat(b"/load a talk\n", "--weights", "q8", status=1, says="another model")
        self.chat(b"/load missing\n", status=1, says="missing: No such file")
        self.chat(b"/save\n", status=1, says="name of a file")

    def test_model_without_template(self):
        model = self.chain_model(without=["tokenizer_config.json"])
        self.omni("chat", model, text=b"hi\n", status=1, says="'omni run'")


class Sequences(Case):
    def test_each_is_the_run_with_that_sequence(self):
        words = ["run", self.chain_model(), "-p", "hi", "--seed", 1, "--top-k", 0, "-n", 6]
        words += ["--logit-bias", ",".join(f"{byte}:9" for byte in b"uvwxyz")]
        alone = [self.omni(*words, "--sequence", i) + b"\n" for i in (2, 3, 4)]
        self.assertEqual(len(set(alone)), 3)
        self.assertEqual(self.omni(*words, "--sequence", 2, "--sequences", 3), b"---\n".join(alone))


class Terminal(Case):
    def open(self, *words):
        self.terminal, theirs = os.openpty()
        self.addCleanup(os.close, self.terminal)
        self.env["TERM"] = "dumb"
        self.screen = b""
        self.process = self.start(
            *("chat", self.chain_model(), *words),
            **dict.fromkeys(["stdin", "stdout", "stderr"], theirs),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(theirs)
        self.expect("> ")

    def expect(self, *parts):
        for part in parts:
            while part.encode() not in self.screen:
                ready = select.select([self.terminal], [], [], 60)[0]
                self.assertTrue(ready, f"no {part!r} in {self.screen[-300:]!r}")
                self.screen += os.read(self.terminal, 1 << 16)
            self.screen = self.screen.partition(part.encode())[2]

    def type(self, keys, *then, editing=True):
        # The prompt shows a moment before the editor takes over the terminal.
        while editing and termios.tcgetattr(self.terminal)[3] & termios.ICANON:
            self.assertIsNone(self.process.poll())
            time.sleep(0.005)
        os.write(self.terminal, keys.encode())
        self.expect(*then)

    def leave(self):
        self.type("\x04")
        self.assertEqual(self.process.wait(60), 0)

    def test_editing_in_utf8_under_the_c_locale(self):
        self.open("-v")
        self.type("é€語\x7f\n", "abc", "prompt: 7 tokens", "> ")
        self.type("\x10\n", "de", "prompt: 17 tokens", "> ")  # Ctrl-P recalls the line
        self.type("/clear\n", "\n", "> ")
        self.type("x\\\n", ". ")
        self.type("y\n", "abc", "prompt: 5 tokens", "> ")
        self.leave()

    def test_interrupt_stops_the_answer_alone(self):
        self.open("-n", 1_000_000)
        self.type("forever\n", "~~~")
        self.type("\x03", "interrupted", "> ", editing=False)
        self.type("discarded", "discarded")
        self.type("\x03", "> ")
        self.type("hi\n", "de\r\n", "> ")
        self.leave()

    def test_goes_on_after_a_full_context(self):
        self.open("--context", 32)
        self.type("forever\n", "the context is full", "> ")
        self.type("x" * 40 + "\n", "the context holds 32", "> ")
        self.type("hi\n", "dropped the 1 oldest turn", "abc", "> ")
        self.leave()


if __name__ == "__main__":
    main()
