"""A test with a server of its own on loopback."""

import json
import re
import time
from http.client import HTTPConnection

from harness import Case

CHAT, TEXT, EMBED = "/v1/chat/completions", "/v1/completions", "/v1/embeddings"


def user(*texts):
    return [{"role": "user", "content": text} for text in texts]


class Served(Case):
    def serve(self, *words, model=None):
        self.server = self.start("serve", model or self.chain_model(), "--port", 0, *words)
        line = self.server.stderr.readline().decode()
        found = re.fullmatch(r"serving \S+ at http://127\.0\.0\.1:(\d+)/v1\n", line)
        self.assertTrue(found, line)
        self.port = int(found[1])
        self.addCleanup(self.stop, self.server)

    def stop(self, server):
        """A clean exit also shows that a sanitizer has found nothing."""
        server.terminate()
        self.assertEqual(server.wait(60), 0, server.stderr.read().decode())

    def connect(self):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        self.addCleanup(connection.close)
        return connection

    def send(self, path, body=None, headers=None, method=None):
        connection = self.connect()
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
        return connection

    def call(self, path, body=None, status=200, **details):
        connection = self.send(path, body, **details)
        response = connection.getresponse()
        text, self.headers = response.read().decode(), response.headers
        connection.close()
        self.assertEqual(response.status, status, text)
        return json.loads(text) if self.headers["Content-Type"] == "application/json" else text

    def refused(self, path, body=None, status=400, says="", **details):
        error = self.call(path, body, status, **details)["error"]
        self.assertEqual(set(error), {"message", "type", "param", "code"})
        self.assertIn(says, error["message"])
        return error

    def events(self, text):
        *events, done, rest = text.split("\n\n")
        self.assertEqual((done, rest), ("data: [DONE]", ""))
        return [json.loads(event.removeprefix("data: ")) for event in events]

    def stream(self, path, body):
        text = self.call(path, body | {"stream": True})
        self.assertEqual(self.headers["Content-Type"], "text/event-stream")
        return self.events(text)

    def chat(self, messages, **body):
        return self.call(CHAT, {"messages": messages} | body)["choices"][0]

    def metric(self, name):
        return float(re.search(rf"^omni_{re.escape(name)} (\S+)$", self.call("/metrics"), re.M)[1])

    def wait_for(self, read, value):
        deadline = time.monotonic() + 60
        while (found := read()) != value and time.monotonic() < deadline:
            time.sleep(0.01)
        self.assertEqual(found, value)

    def await_metric(self, name, value):
        self.wait_for(lambda: {name: self.metric(name)}, {name: value})
