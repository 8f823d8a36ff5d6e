#!/usr/bin/env python3
"""Drive every endpoint of omni serve with the official openai client.

Usage: openai_parity.py OMNI MODEL, where MODEL is SmolLM2-135M-Instruct or SmolLM2-360M-Instruct.
"""

import json
import math
import subprocess
import sys
import unittest
from typing import Literal

import openai
import pydantic

# SmolLM2's own template has no tools. This one adds them in the Hermes form.
TEMPLATE = r"""{{ '<|im_start|>system\nYou are a helpful assistant.' }}
{%- if tools %}
  {{- ' You have these tools:\n<tools>' + tools | tojson + '</tools>\nCall one like this:\n' }}
  {{- '<tool_call>\n{"name": "NAME", "arguments": {"KEY": "VALUE"}}\n</tool_call>' }}
{%- endif %}
{{- '<|im_end|>\n' }}
{%- for message in messages %}
  {%- if message.role == 'tool' %}
    {{- '<|im_start|>user\n<tool_response>' + message.content + '</tool_response>' }}
  {%- else %}
    {{- '<|im_start|>' + message.role + '\n' + (message.content or '') }}
  {%- endif %}
  {%- for call in message.tool_calls or [] %}
    {{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' }}
    {{- call.function.arguments | tojson + '}\n</tool_call>' }}
  {%- endfor %}
  {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"""
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
GREEDY = {"model": "smol", "temperature": 0, "max_tokens": 60}


class Weather(pydantic.BaseModel):
    """Get the weather in a city."""

    city: Literal["Oslo", "Paris", "Rome"]


class Capital(pydantic.BaseModel):
    country: str
    capital: str


STRICT_TOOL = openai.pydantic_function_tool(Weather, name="get_weather")
TOOL = {"type": "function", "function": STRICT_TOOL["function"] | {"strict": False}}


def weather_turn(city):
    function = {"name": "get_weather", "arguments": json.dumps({"city": city})}
    return [
        {"role": "user", "content": f"What is the weather in {city}?"},
        {"role": "assistant", "tool_calls": [{"id": city, "type": "function", "function": function}]},
    ]


# So small a model calls a tool by itself only after examples.
ASKING = [*weather_turn("Oslo"), *weather_turn("Rome"), weather_turn("Paris")[0]]


class Client(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        command = [sys.argv[1], "serve", sys.argv[2], "--port", "0", "--name", "smol"]
        command += ["--api-key", "key", "--chat-template", TEMPLATE]
        server = cls.enterClassContext(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        cls.addClassCleanup(server.terminate)
        url = server.stderr.readline().split()[-1]
        client = openai.OpenAI(base_url=url, api_key="key")
        cls.client = cls.enterClassContext(client)
        cls.chat = client.chat.completions

    def test_models(self):
        self.assertEqual(list(self.client.models.list()), [self.client.models.retrieve("smol")])

    def test_chat_whole_and_streamed(self):
        request = GREEDY | {"messages": QUESTION, "logprobs": True, "top_logprobs": 3}
        whole = self.chat.create(**request)
        choice = whole.choices[0]
        self.assertIn("Paris", choice.message.content)
        spelled = b"".join(bytes(item.bytes) for item in choice.logprobs.content)
        self.assertEqual(spelled.decode(), choice.message.content + "<|im_end|>")
        with self.chat.stream(**request, stream_options={"include_usage": True}) as stream:
            streamed = stream.get_final_completion()
        self.assertEqual(streamed.choices[0].message.content, choice.message.content)
        self.assertEqual(streamed.choices[0].logprobs.content, choice.logprobs.content)
        self.assertEqual(streamed.usage.total_tokens, whole.usage.total_tokens)

    def test_seeded_choices(self):
        story = [{"role": "user", "content": [{"type": "text", "text": "Tell me a story."}]}]
        request = GREEDY | {"messages": story, "n": 3, "seed": 1, "temperature": 1, "max_tokens": 20}
        texts = [choice.message.content for choice in self.chat.create(**request).choices]
        streamed = [""] * 3
        for chunk in self.chat.create(**request, stream=True):
            streamed[chunk.choices[0].index] += chunk.choices[0].delta.content or ""
        self.assertEqual((streamed, len(set(texts))), (texts, 3))

    def test_tools(self):
        named = {"type": "function", "function": {"name": "get_weather"}}
        for messages, tool, choice in (
            (ASKING, TOOL, "auto"),
            (ASKING, STRICT_TOOL, "auto"),
            (ASKING[-1:], TOOL, "required"),
            (ASKING[-1:], TOOL, named),
        ):
            request = GREEDY | {"messages": messages, "tools": [tool], "tool_choice": choice}
            request["parallel_tool_calls"] = False
            with self.chat.stream(**request) as stream:
                answers = self.chat.create(**request), stream.get_final_completion()
            for answer in answers:
                self.assertEqual(answer.choices[0].finish_reason, "tool_calls", answer)
                (call,) = answer.choices[0].message.tool_calls
                self.assertEqual(call.function.name, "get_weather")
                self.assertEqual(json.loads(call.function.arguments), {"city": "Paris"})
        message = answers[0].choices[0].message
        result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "Sunny, 23 C"}
        history = [*messages, message, result, {"role": "user", "content": "So how warm is it?"}]
        final = self.chat.create(**GREEDY, messages=history, tools=[TOOL], tool_choice="none")
        self.assertIn("23", final.choices[0].message.content)

    def test_structured_output(self):
        parsed = self.chat.parse(**GREEDY, messages=QUESTION, response_format=Capital)
        self.assertEqual(parsed.choices[0].message.parsed.capital, "Paris")
        asking = [{"role": "user", "content": 'Give the capital of France as JSON: {"capital": ...}'}]
        loose = self.chat.create(**GREEDY, messages=asking, response_format={"type": "json_object"})
        self.assertIsInstance(json.loads(loose.choices[0].message.content), dict)

    def test_completions(self):
        request = GREEDY | {
            "prompt": ["One, two, three,", "The capital of France is"],
            "stop": [",", "."],
        }
        whole = self.client.completions.create(**request, logprobs=2)
        self.assertEqual([choice.text for choice in whole.choices], [" four", " Paris"])
        self.assertEqual(whole.choices[0].logprobs.tokens, [" four", ","])
        streamed = ["", ""]
        for chunk in self.client.completions.create(**request, stream=True):
            streamed[chunk.choices[0].index] += chunk.choices[0].text
        self.assertEqual(streamed, [" four", " Paris"])
        echoed = self.client.completions.create(**request | {"max_tokens": 0}, echo=True, logprobs=0)
        self.assertEqual("".join(echoed.choices[1].logprobs.tokens), request["prompt"][1])

    def test_embeddings(self):
        texts = ["The cat sat on the mat.", "A kitten lay on the rug.", "Interest rates rose in May."]
        cat, kitten, rates = self.client.embeddings.create(model="smol", input=texts).data
        plain = self.client.embeddings.create(model="smol", input=texts[0], encoding_format="float")
        self.assertLess(math.dist(cat.embedding, plain.data[0].embedding), 1e-6)
        self.assertAlmostEqual(math.hypot(*cat.embedding), 1, places=5)
        near, far = (math.dist(cat.embedding, other.embedding) for other in (kitten, rates))
        self.assertLess(near, far)

    def test_errors(self):
        with self.assertRaises(openai.AuthenticationError):
            self.client.with_options(api_key="wrong").models.list()
        with self.assertRaises(openai.NotFoundError):
            self.client.models.retrieve("other")
        with self.assertRaises(openai.BadRequestError) as caught:
            self.chat.create(**GREEDY, messages=QUESTION, reasoning_effort="low")
        self.assertEqual(caught.exception.param, "reasoning_effort")
        with self.assertRaises(openai.BadRequestError) as caught:
            self.client.completions.create(model="smol", prompt="a " * 9000, stream=True)
        self.assertEqual(caught.exception.code, "context_length_exceeded")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print("openai", openai.__version__)
    unittest.main(argv=sys.argv[:1])
