import json
import re

from harness import Case, main

SCHEMA = json.dumps({"properties": {"n": {"enum": [7, 8]}}, "required": ["n"]})
GRAMMAR = 'root ::= "x" [a-c] "y"'


class Constraints(Case):
    def answer(self, *words, **options):
        return self.omni("run", self.chain_model(), "-p", "hi", *words, **options).decode()

    def test_schema(self):
        (self.folder / "a.json").write_text(SCHEMA + "\r\n", encoding="utf-8-sig")
        for words in ["--schema", "a.json"], ["--schema", SCHEMA], ["--json-schema", "a.json"]:
            self.assertIn(json.loads(self.answer(*words)), [{"n": 7}, {"n": 8}])

    def test_grammar(self):
        (self.folder / "a.gbnf").write_text(GRAMMAR)
        for value in "a.gbnf", GRAMMAR:
            self.assertRegex(self.answer("--grammar", value), r"\Ax[a-c]y\Z")

    def test_the_model_chooses_within_the_constraint(self):
        self.assertEqual(self.answer("--regex", "[a-z]+"), "abc")
        self.assertEqual(self.answer("--regex", "[a-z]{2}"), "ab")
        self.assertEqual(self.answer("--regex", "d[a-z]*"), "de")

    def test_each_sequence_and_turn_starts_afresh(self):
        self.assertEqual(len(re.findall("<ab>", self.answer("--regex", "<ab>", "--sequences", 3))), 3)
        out = self.omni("chat", self.chain_model(), "--regex", "[a-z]{2}", text=b"hi\nmore\n")
        self.assertEqual(out, b"ab\nde\n")

    def test_errors(self):
        self.answer("--schema", "missing.json", status=1, says="missing.json: No such file")
        self.answer("--schema", '{"not": {}}', status=1, says='"not" is not enforced')
        self.answer("--grammar", "root ::= a", status=1, says='"a" is not defined')


if __name__ == "__main__":
    main()
