#!/usr/bin/env python3
"""Compares omni_tokenizer_chat with transformers' apply_chat_template.

usage: templates_parity.py LIBOMNI TOKENIZER_FOLDER FOLDER...

A FOLDER is a model, or holds *.jinja templates, which then run with TOKENIZER_FOLDER's tokens.
The text must be equal, and where transformers raises libomni must fail. Token ids, with
trust_messages on, must be those that tokenizer.json gives. An OpenAI-style request must equal what
transformers makes of it with or without its arguments parsed and its content as strings. Exit
status 1 if any differs.
"""

import copy
import ctypes
import itertools
import json
import sys
from pathlib import Path

from tokenizers import Tokenizer
from transformers import AutoTokenizer

PROPERTIES = {
    "zone": {"type": "string", "description": "Où? größe < 3", "enum": ["north", "south"]},
    "days": {"type": "integer", "description": "How many", "default": 1, "minimum": 0},
    "scale": {"type": ["number", "null"], "description": "A factor", "default": 1e-05},
    "tags": {"type": "array", "description": "Labels", "items": {"type": "string"}},
    "place": {
        "type": "object",
        "description": 'It\'s "here"',
        "properties": {"exact": {"type": "boolean", "description": "No rounding"}},
        "required": ["exact"],
    },
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": f"Look up the {name} & more.\nSecond line.",
            "parameters": {"type": "object", "properties": properties, "required": ["zone"]},
        },
    }
    for name, properties in [("weather", PROPERTIES), ("time", {"zone": PROPERTIES["zone"]})]
]
ARGUMENTS = {"zone": "north <é>", "days": 2, "scale": 0.5, "tags": ["a"], "place": {"exact": True}}
SWITCHES = ["enable_thinking", "thinking", "open_thinking"]


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(number, name, arguments):
    function = {"name": name, "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def result(number, name, content):
    return say("tool", content, name=name, tool_call_id=f"call0000{number}")


ASK = say("user", "  Wie groß ist 世界? 🙂\n")
ONE = [call(1, "weather", ARGUMENTS)]
TWO = [*ONE, call(2, "time", {"zone": "south"})]
RESULTS = [result(1, "weather", '{"rain": 0.25}'), result(2, "time", "12:00")]
HISTORIES = {
    "question": [ASK],
    "turns": [ASK, say("assistant", " Large. "), say("user", "Why?")],
    "answered": [ASK, say("assistant", "Large.")],
    "inline thought": [ASK, say("assistant", "<think>\nHm.\n</think>\n\nLarge."), ASK],
    "reasoning": [ASK, say("assistant", "Large.", reasoning_content="Hm."), ASK],
    "last reasoning": [ASK, say("assistant", "Large.", reasoning_content="Hm.")],
    "call": [ASK, say("assistant", "", tool_calls=ONE), RESULTS[0]],
    "call alone": [ASK, {"role": "assistant", "tool_calls": ONE}, RESULTS[0]],
    "calls": [
        ASK,
        say("assistant", "Checking.", tool_calls=TWO, reasoning_content="Hm."),
        *RESULTS,
        say("assistant", "Rain at noon."),
        ASK,
    ],
}


def openai_style(parsed, plain):
    calls = [call(1, "weather", ARGUMENTS if parsed else json.dumps(ARGUMENTS, ensure_ascii=False))]
    ask = say("user", "Rain?" if plain else [{"type": "text", "text": "Rain?"}])
    messages = [ask, say("assistant", "" if plain else None, tool_calls=calls), RESULTS[0]]
    return {"messages": messages, "tools": TOOLS[1:], "add_generation_prompt": True}


def requests():
    """Yields a label and the forms of one request, of which libomni is given the first."""
    for history, system, tools, thinking in itertools.product(
        HISTORIES, [False, True], [0, 1, 2], [None, False, True]
    ):
        request = {"messages": [say("system", "Be brief.")] * system + HISTORIES[history]}
        request["add_generation_prompt"] = request["messages"][-1]["role"] != "assistant"
        if tools:
            request |= {"tools": TOOLS[-tools:], "functions": json.dumps(TOOLS), "datetime": "noon"}
        if thinking is not None:
            request |= dict.fromkeys(SWITCHES, thinking)
        yield f"{history}, {system=}, {tools=}, {thinking=}", [request]
    for start in ["It is", "It is ", ""]:
        messages = [ASK, say("assistant", start)]
        yield f"continuing {start!r}", [{"messages": messages, "continue_final_message": True}]
    forms = itertools.product([False, True], repeat=2)
    yield "OpenAI style", [openai_style(parsed, plain) for parsed, plain in forms]


class Library:
    def __init__(self, path):
        self.c = ctypes.CDLL(path)
        self.c.omni_error_message.restype = ctypes.c_char_p
        self.c.omni_buffer_data.restype = ctypes.c_void_p
        self.c.omni_buffer_length.restype = ctypes.c_size_t

    def run(self, function, *arguments, results=1):
        out, error = [ctypes.c_void_p() for _ in range(results)], ctypes.c_void_p()
        if function(*arguments, *map(ctypes.byref, out), ctypes.byref(error)):
            message = self.c.omni_error_message(error).decode()
            self.c.omni_error_release(error)
            raise RuntimeError(message)
        return out

    def tokenizer(self, folder):
        return self.run(self.c.omni_tokenizer_load, bytes(folder))[0]

    def take(self, buffer, size):
        length = self.c.omni_buffer_length(buffer) * size
        data = ctypes.string_at(self.c.omni_buffer_data(buffer), length)
        self.c.omni_buffer_release(buffer)
        return data

    def chat(self, tokenizer, template, request):
        (options,) = self.run(self.c.omni_options_create)
        try:
            for key, text in [(b"trust_messages", "true"), (b"chat_template", template)]:
                self.run(self.c.omni_options_set, options, key, text and text.encode(), results=0)
            data = json.dumps(request).encode()
            size = ctypes.c_size_t(len(data))
            ids, text = self.run(
                self.c.omni_tokenizer_chat, tokenizer, data, size, options, results=2
            )
        finally:
            self.c.omni_options_release(options)
        return self.take(text, 1).decode(), list(memoryview(self.take(ids, 4)).cast("i"))


def reference_chat(reference, template, request):
    tokenizer, encoder = reference
    request = copy.deepcopy(request)
    messages = request.pop("messages")
    text = tokenizer.apply_chat_template(messages, chat_template=template, tokenize=False, **request)
    return text, encoder.encode(text, add_special_tokens=False).ids


def attempt(function, *arguments):
    try:
        return function(*arguments), None
    except Exception as error:  # noqa: BLE001 (a template can raise anything)
        return None, repr(error)


def difference(got, wanted):
    if not got[0] or not wanted[0]:
        return f"libomni: {got[1] or 'renders'}; transformers: {wanted[1] or 'renders'}"
    ours, theirs = got[0][0], wanted[0][0]
    if ours == theirs:
        return "the token ids differ"
    at = next(i for i, (a, b) in enumerate(itertools.zip_longest(ours, theirs)) if a != b)
    near = slice(max(at - 30, 0), at + 50)
    return f"libomni: {ours[near]!r}; transformers: {theirs[near]!r}"


def compare(library, ours, theirs, name, template):
    """Returns how many requests are equal, fail on both sides, and differ."""
    equal = refused = different = 0
    for label, forms in requests():
        for _ in range(2):  # again, in case a template printed the time and it moved on
            answers = [attempt(reference_chat, theirs, template, form) for form in forms]
            answers = [answer for answer in answers if answer[0]] or answers
            got, wanted = attempt(library.chat, ours, template, forms[0]), answers[-1]
            if any(got[0] == answer[0] for answer in answers):
                equal += bool(got[0])
                refused += not got[0]
                break
        else:
            if not different:
                print(f"{name} ({label}): {difference(got, wanted)}")
            different += 1
    if not equal:
        print(f"{name}: no request renders: {wanted[1]}")
    return equal, refused, different


def main():
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    library = Library(sys.argv[1])
    counts = []
    for folder in map(Path, sys.argv[3:]):
        is_model = (folder / "tokenizer_config.json").exists()
        home = folder if is_model else Path(sys.argv[2])
        ours = library.tokenizer(home)
        theirs = (
            AutoTokenizer.from_pretrained(home),
            Tokenizer.from_file(str(home / "tokenizer.json")),
        )
        for path in [folder] if is_model else sorted(folder.glob("*.jinja")):
            template = None if is_model else path.read_bytes().decode()
            counts.append(compare(library, ours, theirs, path.name, template))
        library.c.omni_tokenizer_release(ours)
    if not counts:
        sys.exit("no templates found")
    equal, refused, different = map(sum, zip(*counts, strict=True))
    print(f"{sum(not count[2] for count in counts)} of {len(counts)} templates agree")
    print(f"requests: {equal} equal, {refused} refused by both, {different} different")
    sys.exit(bool(different))


if __name__ == "__main__":
    main()
