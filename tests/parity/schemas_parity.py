#!/usr/bin/env python3
"""Checks that output sampled under a schema passes the jsonschema validator, formats included.

The model gives its tokenizer to samplers that draw from random logits, which try far more of a schema
than a trained model would. Then the model itself answers under the schemas that pydantic makes.
"""

import argparse
import ctypes as c
import datetime
import decimal
import enum
import ipaddress
import json
import sys
import uuid
from pathlib import Path
from typing import Annotated, Literal

import jsonschema
import numpy as np
import pydantic
from pydantic import BaseModel, Field

ROOT = Path(__file__).resolve().parents[2]
LONGEST = 1500


class Colour(enum.StrEnum):
    RED = "red"
    GREEN = "green"


class Person(BaseModel):
    name: str = Field(min_length=1, max_length=30, description="Full name")
    age: int = Field(ge=0, lt=130)
    nickname: str | None = None
    colour: Colour = Colour.RED


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog", "puppy"]
    weight: float = Field(gt=0, le=90.5)


class Owner(BaseModel):
    person: Person
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]] = Field(min_length=1, max_length=3)


class Tree(BaseModel):
    value: int = Field(multiple_of=5)
    children: list["Tree"] = Field(default=[], max_length=2)


class Event(BaseModel):
    id: uuid.UUID
    key: pydantic.UUID4
    day: datetime.date
    start: datetime.datetime
    clock: datetime.time
    length: datetime.timedelta


class Host(BaseModel):
    url: pydantic.HttpUrl
    v4: ipaddress.IPv4Address
    v6: ipaddress.IPv6Address
    user: str = Field(pattern=r"^[a-z_][a-z0-9_-]*$", min_length=3, max_length=12)
    secret: pydantic.SecretStr


class Order(BaseModel):
    price: decimal.Decimal
    tax: decimal.Decimal = Field(max_digits=5, decimal_places=2)
    share: float = Field(multiple_of=0.25, ge=-2, le=2)
    place: tuple[float, float, str]


class Maps(BaseModel):
    counts: dict[str, int]
    by_colour: dict[Colour, bool]
    by_code: dict[Annotated[str, Field(pattern=r"^[A-Z]{2}$")], list[int]]


class Step(BaseModel, extra="forbid"):
    explanation: str
    output: str | None


class Working(BaseModel, extra="forbid"):
    steps: list[Step] = Field(max_length=2)
    answer: int | str


MODELS = [Person, Owner, Tree, Event, Host, Order, Maps, Working]


class Library:
    def __init__(self, path, model):
        self.dll = c.CDLL(path)
        self.dll.omni_error_message.restype = c.c_char_p
        for name in "buffer_data", "model_tokenizer", "event_text":
            getattr(self.dll, "omni_" + name).restype = c.c_void_p
        runtime = self.make("runtime_create", None)
        self.model = self.make("model_load", runtime, model.encode(), None)
        self.generator = self.make("generator_create", self.model, self.options(context=2048))
        self.tokenizer = c.c_void_p(self.dll.omni_model_tokenizer(self.model))
        self.size = self.dll.omni_model_vocab_size(self.model)

    def call(self, name, *arguments):
        error = c.c_void_p()
        arguments = [c.c_size_t(a) if isinstance(a, int) else a for a in arguments]
        if getattr(self.dll, "omni_" + name)(*arguments, c.byref(error)):
            raise RuntimeError(self.dll.omni_error_message(error).decode())

    def make(self, name, *arguments):
        handle = c.c_void_p()
        self.call(name, *arguments, c.byref(handle))
        return handle

    def options(self, **values):
        options = self.make("options_create")
        for key, value in values.items():
            self.call("options_set", options, key.encode(), str(value).encode())
        return options

    def bytes_of(self, token):
        buffer = self.make("tokenizer_bytes", self.tokenizer, c.c_int32(token))
        data = c.string_at(self.dll.omni_buffer_data(buffer), self.dll.omni_buffer_length(buffer))
        self.dll.omni_buffer_release(buffer)
        return data

    def answer(self, schema, prompt):
        """The model's answer, or None if it did not end."""
        options = self.options(json_schema=json.dumps(schema), seed=1, max_tokens=400)
        self.call("generator_submit_text", self.generator, prompt, len(prompt), options, None)
        pieces = []
        while event := self.make("generator_next", self.generator):
            pieces.append(c.string_at(self.dll.omni_event_text(event, None)))
        return b"".join(pieces) if len(pieces) < 400 else None


class Babbler:
    """Random logits that favour single bytes, and the ones that close something more and more."""

    def __init__(self, library, end):
        self.library, self.end = library, end
        self.spellings = [library.bytes_of(token) for token in range(library.size)]
        self.short = np.array([len(s) == 1 for s in self.spellings], np.float32)
        self.closing = np.array([s in (b'"', b"]", b"}", b",") for s in self.spellings], np.float32)

    def answer(self, schema, seed):
        library = self.library
        options = library.options(json_schema=json.dumps(schema), seed=seed, top_k=0, top_p=1)
        sampler = library.make("sampler_create", library.model, options)
        tokens, token, text = (c.c_int32 * LONGEST)(), c.c_int32(), None
        for count in range(LONGEST):
            logits = self.short * (2 + seed % 3 * 2) + self.closing * min(1 + count / 16, 4)
            logits[self.end] = 2
            data = c.c_void_p(logits.ctypes.data)
            library.call(
                "sampler_sample", sampler, data, library.size, tokens, count, 0, c.byref(token)
            )
            if token.value == self.end:
                text = b"".join(self.spellings[t] for t in tokens[:count])
                break
            tokens[count] = token
        library.dll.omni_sampler_release(sampler)
        return text


def is_valid(schema, text):
    old = isinstance(schema.get("items"), list)
    kind = jsonschema.Draft7Validator if old else jsonschema.Draft202012Validator
    try:
        kind(schema, format_checker=kind.FORMAT_CHECKER).validate(json.loads(text.decode()))
    except (ValueError, jsonschema.ValidationError) as error:
        print(f"INVALID {text!r}\n  under {json.dumps(schema)}\n  {str(error).splitlines()[0]}")
        return False
    return True


def report(name, outputs):
    ended = [(schema, text) for schema, text in outputs if text is not None]
    bad = sum(not is_valid(schema, text) for schema, text in ended)
    schemas = len({json.dumps(schema) for schema, _ in ended})
    print(f"{name}: {len(ended)} of {len(outputs)} ended, over {schemas} schemas; {bad} invalid")
    return not bad and len(ended) >= len(outputs) / 2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="libomni.so")
    parser.add_argument("model", help="a Hugging Face folder with a chat model")
    parser.add_argument("--outputs", type=int, default=15, help="for each schema")
    arguments = parser.parse_args()

    made = [model.model_json_schema() for model in MODELS]
    groups = json.loads((ROOT / "tests/fixtures/constraints.json").read_text())
    schemas = made + [json.loads(s) for g in groups if g["option"] != "regex" for s, _ in g["cases"]]
    library = Library(arguments.library, arguments.model)
    end = json.loads(Path(arguments.model, "config.json").read_text())["eos_token_id"]
    babbler = Babbler(library, end)
    seeds = range(arguments.outputs)
    good = report("random logits", [(s, babbler.answer(s, seed)) for s in schemas for seed in seeds])
    prompts = [f"Make up a short example of a {s.get('title', 'tree')}, as JSON." for s in made]
    answers = [(s, library.answer(s, p.encode())) for s, p in zip(made, prompts, strict=True)]
    sys.exit(not (report("the model", answers) and good))


if __name__ == "__main__":
    main()
