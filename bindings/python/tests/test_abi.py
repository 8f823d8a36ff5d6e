"""The package's declarations against omni.h and the library's table of options."""

import ctypes
import pickle
import re

import pytest
from conftest import ROOT

import libomni
from libomni import _abi, errors, options

HEADER = re.sub(r"/\*.*?\*/", "", (ROOT / "include/omni/omni.h").read_text(), flags=re.S)
CONSTANTS = {name: int(value) for name, value in re.findall(r"OMNI_(\w+) = (\d+)", HEADER)}
SCALARS = {
    "void": None,
    "omni_status": ctypes.c_int32,
    "size_t": ctypes.c_size_t,
    "int32_t": ctypes.c_int32,
    "uint32_t": ctypes.c_uint32,
    "int64_t": ctypes.c_int64,
    "omni_progress_fn": _abi.ProgressFunction,
    "omni_log_fn": _abi.LogFunction,
}


def matches(declared, given):
    if "*" in declared:
        return issubclass(given, ctypes.c_void_p | ctypes.c_char_p | ctypes._Pointer)
    return SCALARS[declared.split()[0]] is given


def test_signatures():
    functions = {}
    for value in vars(_abi).values():
        cells = [cell.cell_contents for cell in getattr(value, "__closure__", None) or []]
        functions |= {f.__name__: f for f in [value, *cells] if isinstance(f, ctypes._CFuncPtr)}
    assert len(functions) > 50
    for name, function in functions.items():
        result, listed = re.search(
            rf"^(.*)\b{name}\((.*?)\);", HEADER.replace(",\n", ","), re.M
        ).groups()
        declared = [result, *([] if listed == "void" else listed.split(","))]
        given = [function.restype, *function.argtypes]
        assert all(matches(*pair) for pair in zip(declared, given, strict=True)), name


def test_constants():
    own = {name: value for name, value in vars(_abi).items() if re.match("EVENT_|STOP_|FIELD_", name)}
    assert own and own.items() <= CONSTANTS.items()
    names = {status: name for name, status in CONSTANTS.items() if name.startswith("ERROR_")}
    for status, kind in errors.BY_STATUS.items():
        word = names[status].removeprefix("ERROR_").replace("_", "").replace("IO", "FILE")
        assert word in kind.__name__.upper()
        assert pickle.loads(pickle.dumps(kind("why"))).args == ("why",)


@pytest.mark.parametrize(
    ("typed", "scopes"),
    [(options.ModelOptions, options.LOADING), (options.GenerateOptions, options.REQUESTS)],
)
def test_every_option_has_a_type_in_options_py(typed, scopes):
    keys = {row["key"] for row in libomni.describe_options() if row["scope"] in scopes}
    assert typed.__optional_keys__ - {"adapter"} == keys
