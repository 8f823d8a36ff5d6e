"""The headers keep the frozen ABI, and the check tells a break from an addition."""

import re
import shutil
import subprocess

from harness import BUILD, ROOT, Case, main

OMNI, PLUGIN, MAP = "include/omni/omni.h", "include/omni/plugin.h", "core/libomni.map"
NEW_FUNCTION = OMNI, "void omni_model_release(", "void omni_new(void);\nvoid omni_model_release("
NEW_NODE = MAP, "};", "};\nOMNI_1.99 { omni_new; };"
GROWTH = [
    (PLUGIN, f"}} {table};", f"    void *more;\n}} {table};")
    for table in ("omni_host", "omni_backend", "omni_program_desc", "omni_step")
]
ADDITIONS = [
    NEW_FUNCTION,
    NEW_NODE,
    (OMNI, "OMNI_STOP_NONE = 0,", "OMNI_STOP_NONE = 0, OMNI_STOP_NEW = 99,"),
    (OMNI, "enum omni_event_kind {", "enum omni_more { OMNI_MORE };\nenum omni_event_kind {"),
    (PLUGIN, "OMNI_OP_TAP = 7,", "OMNI_OP_TAP = 7, OMNI_OP_NEW = 99,"),
    *GROWTH,
]
# A file, its text, what replaces that, and a word of the report.
BREAKS = [
    (OMNI, "void omni_cache_release(omni_cache *cache);", "", "omni_cache_release"),
    (OMNI, "uint32_t layer", "uint64_t layer", "omni_session_read_kv"),
    (OMNI, "uint32_t layer,", "uint32_t layer, uint32_t head,", "omni_session_read_kv"),
    (OMNI, "int64_t omni_event_get", "double omni_event_get", "omni_event_get"),
    (OMNI, "omni_cache_create(omni_model", "omni_cache_create(omni_runtime", "omni_cache_create"),
    (OMNI, "uint64_t done, ", "", "omni_progress_fn"),
    (OMNI, "OMNI_ERROR_BUSY = 9", "OMNI_ERROR_BUSY = 99", "OMNI_ERROR_BUSY"),
    (OMNI, "OMNI_FIELD_TOKEN = 3,", "", "OMNI_FIELD_TOKEN"),
    (OMNI, "#define OMNI_OMNI_H", "#define OMNI_OMNI_H\n#define OMNI_MOST 1", "macros"),
    (MAP, "OMNI_1.0 {", "OMNI_1.00 {", "OMNI_1.0"),
    (PLUGIN, "OMNI_PAGE_TOKENS = 32", "OMNI_PAGE_TOKENS = 64", "OMNI_PAGE_TOKENS"),
    (PLUGIN, "OMNI_OP_TAP = 7", "OMNI_OP_TAP = 77", "OMNI_OP_TAP"),
    (PLUGIN, "} omni_op;", "    uint32_t more;\n} omni_op;", "omni_op"),
    (PLUGIN, "} omni_device_info;", "    uint32_t more;\n} omni_device_info;", "omni_device_info"),
    (PLUGIN, "    void (*pool_destroy)", "    void *early;\n    void (*pool_destroy)", "early"),
    (PLUGIN, "    void (*pool_destroy)(void *pool);", "", "pool_destroy"),
    (PLUGIN, "uint32_t to_page, ", "", "pool_copy"),
    (PLUGIN, "(*map)(size_t bytes)", "(*map)(uint32_t bytes)", "map"),
    (PLUGIN, "*tokens, *positions;", "*positions, *tokens;", "positions"),
    (PLUGIN, "uint32_t tap_slots;", "float tap_slots;", "tap_slots"),
]


class Abi(Case):
    def check(self, *edits):
        """The status and report for a copy of the headers with these edits."""
        for name in OMNI, PLUGIN, MAP:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, self.folder / name)
        for name, old, new in edits:
            text = (self.folder / name).read_text()
            self.assertIn(old, text)
            (self.folder / name).write_text(text.replace(old, new, 1))
        command = [ROOT / "scripts/abi.py", "--root", self.folder]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        return done.returncode, done.stdout + done.stderr

    def assert_caught(self, word, *edits):
        status, report = self.check(*edits)
        self.assertEqual(status, 1, report)
        self.assertNotIn("Traceback", report)
        self.assertIn(word, report)

    def test_the_headers_keep_the_baseline(self):
        status, report = self.check()
        self.assertEqual(status, 0, report)

    def test_the_library_has_the_baseline_s_symbols(self):
        baseline = (ROOT / "tests/package/abi/omni.abi").read_text()
        frozen = re.findall(r"<elf-symbol name='(\w+)' version='([^']+)'.*'func-type'", baseline)
        self.assertGreater(len(frozen), 70)
        listing = subprocess.check_output(["readelf", "-Wsd", BUILD / "libomni.so"], text=True)
        self.assertIn("soname: [libomni.so.1]", listing)
        self.assertLessEqual(set(frozen), set(re.findall(r"(\w+)@@(\S+)", listing)))

    def test_additions_pass(self):
        self.assertEqual(self.check(*ADDITIONS), (0, ""))

    def test_a_new_function_needs_a_new_node(self):
        self.assert_caught("omni_new is new", NEW_FUNCTION)

    def test_breaks_are_caught(self):
        for *edit, word in BREAKS:
            with self.subTest(edit):
                self.assert_caught(word, edit)

    def test_growth_hides_no_break(self):
        for *edit, word in (each for each in BREAKS if each[0] == PLUGIN):
            with self.subTest(edit):
                self.assert_caught(word, edit, *GROWTH)


if __name__ == "__main__":
    main()
