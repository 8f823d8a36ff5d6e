"""What an installation holds, and the documents that must agree with it."""

import json
import re

from harness import BUILD, OMNI, ROOT, main
from staging import Staged, output

# What would end the host's process, print, or change what the host owns.
FORBIDDEN = (
    r"(__)?(abort|_?exit|_Exit|quick_exit|assert_fail|v?d?printf|puts|putchar|perror|stdout|stderr"
    r"|v?(err|warn)x?|error|signal|sigaction|setlocale)(_chk)?"
)


def symbols(library, which):
    lines = output("nm", "--dynamic", f"--{which}-only", library).splitlines()
    return {line.split()[-1].split("@")[0] for line in lines if " A " not in line}


class Package(Staged):
    def test_exports_are_the_header(self):
        header = re.sub(r"/\*.*?\*/", "", (ROOT / "include/omni/omni.h").read_text(), flags=re.S)
        declared = set(re.findall(r"\b(omni_\w+)\((?!\*)", header))
        self.assertEqual(symbols(BUILD / "libomni.so", "defined"), declared)

    def test_a_plugin_exports_one_symbol(self):
        plugins = list((BUILD / "plugins").glob("*.so"))
        self.assertTrue(plugins)
        for plugin in plugins:
            self.assertEqual(symbols(plugin, "defined"), {"omni_plugin_entry"}, plugin)

    def test_nothing_aborts_exits_or_prints(self):
        plugins = list((BUILD / "plugins").glob("*.so"))
        self.assertTrue(plugins)
        for library in BUILD / "libomni.so", *plugins:
            found = [name for name in symbols(library, "undefined") if re.fullmatch(FORBIDDEN, name)]
            self.assertEqual(found, [], library)

    def test_options_page_is_current(self):
        advice = "run: ninja -C build update-options-page"
        page = (ROOT / "docs/options.md").read_text()
        self.assertEqual(page, output(BUILD / "tools/options-page"), advice)

    def test_a_moved_prefix_finds_its_library_and_plugins(self):
        prefix = next(self.install().rglob("bin/omni")).parents[1]
        moved = prefix.rename(self.folder / "moved here")
        del self.env["LD_LIBRARY_PATH"]
        if prefix == self.folder / "stage/usr":  # which has no run path
            self.env["LD_LIBRARY_PATH"] = str(next(moved.rglob("libomni.so")).parent)
        omni = self.folder / "link"
        omni.symlink_to(moved / "bin/omni")
        self.assertEqual(output(omni, "run", self.chain_model(), "-p", "hi", env=self.env), "abc")
        for plugin in moved.rglob("omni-[ov]*.so"):  # so that no GPU driver starts
            plugin.unlink()
        found = json.loads(output(omni, "backends", "--json", env=self.env))
        paths = [plugin["path"] for plugin in found]
        self.assertEqual(paths, sorted(map(str, moved.resolve().rglob("omni-*.so"))))

    def installed(self, pattern):
        return next(self.install().glob(pattern), None) or self.skipTest("built without the manual")

    def test_the_man_page_has_every_command_and_flag(self):
        page = self.installed("**/man1/omni.1").read_text().replace("\\-", "-")
        commands = re.findall(r"^  (\w+) ", output(OMNI, "--help"), re.M)
        self.assertEqual(re.findall(r"^\.SS omni (\w+)", page, re.M), commands)
        for command in commands:
            for flag in re.findall(r"^ {2}.{4}(--\S+)", output(OMNI, command, "--help"), re.M):
                self.assertIn(flag + "\\fR", page)

    def test_completion(self):
        script = self.installed("**/bash-completion/completions/omni")
        # Bash gives "=" a word of its own, and passes it as the empty word.
        complete = """. "$1"; COMP_WORDS=(omni "${@:2}"); COMP_CWORD=$(($# - 1))
            _omni omni "${COMP_WORDS[-1]#=}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
        for line, offer in {
            "b": "bench backends",
            "help to": "tokenize",
            "run model --top": "--top-k --top-p",
            "run --no-sh": "--no-shortcuts --no-show-special",
            "pull --top": "",
            "run --weights q": "q8 q4",
            "run --weights =": "file q8 q4",
            "serve --pooling = l": "last",
            "run ./": "",
        }.items():
            self.assertEqual(self.shell(complete, script, *line.split()), offer + "\n", line)


if __name__ == "__main__":
    main()
