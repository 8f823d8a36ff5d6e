"""The manual's examples build against a staged install and run, and what it names exists."""

import json
import re
import shlex
import shutil
import signal
import subprocess
import textwrap

from harness import ROOT, main
from staging import Staged

PAGES = {page: page.read_text() for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
STRICT = "-Wall -Wextra -Wpedantic -Werror"
# What a fragment of C may take for granted.
SURROUNDINGS = """
#include <omni/omni.h>
#include <stdio.h>
#include <string.h>
omni_error *error; omni_options *options; omni_runtime *runtime; omni_model *model;
omni_tokenizer *tokenizer; omni_cache *cache; omni_session *session; omni_sampler *sampler;
omni_generator *generator; const char *text, *json;
"""


def blocks(language):
    pattern = rf"^ *```{language}\n(.*?)^ *```"
    found = [block for text in PAGES.values() for block in re.findall(pattern, text, re.S | re.M)]
    assert found, language
    return [textwrap.dedent(block) for block in found]


def lines(start):
    """The shell commands that start with this pattern."""
    every = [line for block in blocks("sh") for line in block.replace("\\\n", " ").splitlines()]
    return [line for line in every if re.match(start, line)]


class Examples(Staged):
    def setUp(self):
        super().setUp()
        self.stage = self.install()
        self.model = self.chain_model()

    def build(self, compiler, source, strict=""):
        """Builds a source in the way that the manual says, and gives the product."""
        shutil.copy(source, self.folder)
        [line] = lines(rf"{re.escape(compiler)} .*\b{re.escape(source.name)}")
        self.shell(f"{line} {strict}")
        return self.folder / re.search(r" -o (\S+)", line)[1]

    def check_program(self, program):
        """Each takes a model and a prompt, and reports a failure."""
        self.assertEqual(self.shell('"$@"', program, self.model, "1").strip(), "abc")
        done = subprocess.run([program, "absent", "1"], capture_output=True, env=self.env, timeout=60)
        self.assertEqual((done.returncode, done.stdout), (1, b""))
        self.assertIn(b"absent", done.stderr)

    def test_c_programs(self):
        programs = [block for block in blocks("c") if "int main(" in block]
        self.assertGreater(len(programs), 1)
        source = self.stage / "hello.c"
        for program in programs:
            with self.subTest(program):
                source.write_text(program)
                self.check_program(self.build("cc", source, f"-std=c99 {STRICT}"))

    def test_c_fragments(self):
        fragments = [block for block in blocks("c") if "int main(" not in block]
        functions = [f"void example{i}(void) {{\n{text}}}\n" for i, text in enumerate(fragments)]
        (self.folder / "all.c").write_text(SURROUNDINGS + "".join(functions))
        flags = f"{STRICT} -Wno-unused -shared -fPIC -Wl,--no-undefined"
        self.shell(f"cc {flags} all.c $(pkg-config --cflags --libs omni)")

    def test_each_header_stands_alone_in_c99_and_cpp11(self):
        for compiler in "cc -xc -std=c99", "c++ -xc++ -std=c++11":
            for header in "omni", "plugin":
                flags = f"{STRICT} -fsyntax-only $(pkg-config --cflags omni)"
                self.shell(f"{compiler} {flags} - <<<'#include <omni/{header}.h>'")

    def test_cpp(self):
        program = self.build("c++", ROOT / "examples/generate.cpp", STRICT)
        self.check_program(program)
        (self.model / "tokenizer_config.json").write_text('{"eos_token": "<end>"}')
        self.assertEqual(self.shell('"$@"', program, self.model, "3", "G", "1"), "de\nü€\nabc\n")

    def test_rust(self):
        self.check_program(self.build("rustc", ROOT / "examples/generate.rs", "-D warnings"))

    def test_go(self):
        program = self.build("go", ROOT / "examples/generate.go")
        self.check_program(program)
        (self.model / "generation_config.json").write_text('{"top_k": 1, "max_new_tokens": 100000}')
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([program, self.model, "forever"], env=self.env, **pipes) as process:
            self.addCleanup(process.kill)
            self.assertEqual(process.stdout.read(1), b"~")
            process.send_signal(signal.SIGINT)
            text, complaint = process.communicate(timeout=60)
        self.assertEqual(complaint, b"context canceled\n")
        self.assertLess(len(text), 99999)

    def test_plugin(self):
        strict = f"{STRICT} -fvisibility=hidden -Wl,--no-undefined"
        plugin = self.build("cc", ROOT / "plugins/example/example.c", strict)
        [listing] = lines("OMNI_PLUGIN_PATH=.* omni backends")
        self.assertRegex(self.shell(listing), r"example:0 +an example")
        self.shell('mv "$1" "$(pkg-config --variable=plugindir omni-plugin)"', plugin)
        refusal = self.shell('! omni run "$1" -p hi --backend example 2>&1', self.model)
        self.assertIn("backend example: the example cannot hold weights", refusal)

    def test_commands(self):
        """Those that need only a model run on the tests' own. The flags of the rest are parsed."""
        (self.folder / "cat.json").write_text('{"enum": ["cat"]}')
        (self.folder / "notes.txt").write_text("Notes")
        for line in lines("omni "):
            _, command, *words = shlex.split(line, comments=True)
            needs_more = re.search("--(lora|tokenizer|backend|draft|out) ", line)
            if command in ("run", "bench", "info") and not needs_more:
                words = [str(self.model), *words[not words[0].startswith("-") :]]
            else:
                words.insert(0, "--help")
            with self.subTest(line):
                self.assertTrue(self.shell(shlex.join(["omni", command, *words]).replace("'<'", "<")))

    def test_grammars(self):
        for grammar in blocks("gbnf"):
            self.assertTrue(
                self.shell('omni run "$1" -p hi -n 4 --grammar "$2"', self.model, grammar)
            )


class Text(Staged):
    def test_json_and_python_parse(self):
        for block in blocks("json"):
            json.loads(block)
        for block in blocks("python"):
            compile(block, "the manual", "exec")

    def test_links_lead_somewhere(self):
        for page, text in PAGES.items():
            prose = re.sub(r"```.*?```|`[^`]*`", "", text, flags=re.S)
            for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
                target = (page.parent / path).resolve() if path else page
                with self.subTest(page=page.name, path=path, anchor=anchor):
                    self.assertTrue(target.exists())
                    headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.M)
                    anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
                    self.assertIn(anchor, ["", *anchors])

    def test_the_readme_lists_every_page(self):
        listed = set(re.findall(r"\(docs/([\w-]+\.md)", PAGES[ROOT / "README.md"]))
        self.assertEqual({page.name for page in ROOT.glob("docs/*.md")} - listed, set())

    def test_functions_and_files_exist(self):
        headers = "".join(header.read_text() for header in ROOT.glob("include/omni/*.h"))
        names = r"\b(?:omni_[a-z_]+(?=[`(])|OMNI_(?:ERROR|EVENT|FIELD|STOP)_[A-Z_]+)"
        files = r"(?<![\w/])(?:backends|core|debian|scripts|tests|tools)/[\w./-]*\w"
        for page, text in PAGES.items():
            missing = [name for name in re.findall(names, text) if name not in headers]
            paths = filter(str.islower, re.findall(files, text))  # capitals mark a placeholder
            missing += [path for path in paths if not (ROOT / path).exists()]
            with self.subTest(page.name):
                self.assertEqual(missing, [])


if __name__ == "__main__":
    main()
