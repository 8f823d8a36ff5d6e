"""What an installation holds, and the documents that must agree with it."""

import os
import re
import shlex
import subprocess

from harness import BUILD, ROOT, Case, main

# What would end the host's process, print, or change what the host owns.
FORBIDDEN = (
    r"(__)?(abort|_?exit|_Exit|quick_exit|assert_fail|v?d?printf|puts|putchar|perror|stdout|stderr"
    r"|v?(err|warn)x?|error|signal|sigaction|setlocale)(_chk)?"
)


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def symbols(library, which):
    lines = output("nm", "--dynamic", f"--{which}-only", library).splitlines()
    return {line.split()[-1].split("@")[0] for line in lines if " A " not in line}


class Package(Case):
    def test_exports_are_the_header(self):
        header = re.sub(r"/\*.*?\*/", "", (ROOT / "include/omni/omni.h").read_text(), flags=re.S)
        declared = set(re.findall(r"\b(omni_\w+)\((?!\*)", header))
        self.assertEqual(symbols(BUILD / "libomni.so", "defined"), declared)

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

    def install(self):
        stage = self.folder / "stage"
        output("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", stage)
        self.env["LD_LIBRARY_PATH"] = str(next(stage.rglob("libomni.so")).parent)
        return stage

    def test_installed_command(self):
        omni = next(self.install().rglob("bin/omni"))
        self.assertEqual(output(omni, "run", self.chain_model(), "-p", "hi", env=self.env), "abc")

    def test_readme_example_builds_with_pkg_config_alone(self):
        if os.environ.get("OMNI_SANITIZE", "none") != "none":
            self.skipTest("a sanitized library needs more than pkg-config gives")
        source, program = self.folder / "hello.c", self.folder / "hello"
        source.write_text(re.search(r"```c\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1])
        stage = self.install()
        self.env["PKG_CONFIG_LIBDIR"] = str(next(stage.rglob("omni.pc")).parent)
        self.env["PKG_CONFIG_SYSROOT_DIR"] = str(stage)
        flags = shlex.split(output("pkg-config", "--cflags", "--libs", "omni", env=self.env))
        output("cc", "-Wall", "-Werror", source, "-o", program, *flags)
        self.assertEqual(output(program, self.chain_model(), "hi", env=self.env).strip(), "abc")

    def test_example_plugin_builds_outside_the_tree_and_loads(self):
        source = self.folder / "example.c"
        source.write_text((ROOT / "plugins/example/example.c").read_text())
        stage = self.install()
        self.env["PKG_CONFIG_LIBDIR"] = str(next(stage.rglob("omni-plugin.pc")).parent)
        self.env["PKG_CONFIG_SYSROOT_DIR"] = str(stage)
        flags, folder = (
            output("pkg-config", query, "omni-plugin", env=self.env).strip()
            for query in ("--cflags", "--variable=plugindir")
        )
        plugin = f"{folder}/omni-example.so"
        options = "-Wall -Wextra -Werror -shared -fPIC -Wl,--no-undefined"
        output("cc", *shlex.split(f"{options} {flags}"), source, "-o", plugin)
        omni = next(stage.rglob("bin/omni"))
        self.assertRegex(output(omni, "backends", env=self.env), r"example:0 +an example")
        command = [omni, "run", self.chain_model(), "-p", "hi", "--backend", "example"]
        refused = subprocess.run(command, capture_output=True, text=True, env=self.env, timeout=120)
        self.assertIn("backend example: the example cannot hold weights", refused.stderr)


if __name__ == "__main__":
    main()
