"""A hub on loopback that redirects as the real one does: small files within itself, and large files
to a store on another port."""

import contextlib
import hashlib
import json
import threading
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

NAME = "owner/model"
HOLDERS = "small", "store"
Request = namedtuple("Request", "place method file range token")


def is_large(file):
    return file.endswith((".safetensors", ".gguf"))


def etag(file, data):
    if is_large(file):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub = self.server.hub
        path = unquote(self.path).removeprefix("/api/models")
        _, owner, name, place, revision, file = (path.split("/", 5) + [""])[:6]
        headers = self.headers
        request = Request(place, self.command, file, headers["Range"], headers["Authorization"])
        hub.requests.append(request)
        commit = hub.head if revision == "main" else revision
        if hub.intercept(self, request):
            return
        if f"{owner}/{name}" != NAME:
            self.reply(401, {"X-Error-Code": "RepoNotFound"})
        elif place == "revision":
            siblings = [{"rfilename": file} for file in hub.commits[commit]]
            self.reply(200, body=json.dumps({"sha": commit, "siblings": siblings}).encode())
        elif file not in hub.commits[commit]:
            self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        elif place == "resolve":
            self.redirect(hub, commit, file)
        else:
            self.send_file(hub, hub.commits[commit][file], request)

    do_HEAD = do_GET

    def redirect(self, hub, commit, file):
        data = hub.commits[commit][file]
        headers = {"X-Repo-Commit": commit, "X-Linked-Etag": f'"{etag(file, data)}"'}
        if is_large(file):
            headers["X-Linked-Size"] = len(data)
            headers["Location"] = f"{hub.store}/{NAME}/store/{commit}/{quote(file)}"
        else:
            headers["Location"] = f"/{NAME}/small/{commit}/{quote(file)}"
        self.reply(302 if is_large(file) else 307, headers | hub.overrides, b"Redirecting")

    def send_file(self, hub, data, request):
        start = int(request.range[6:-1]) if request.range and hub.ranges else 0
        headers = {"ETag": '"of-the-store"', "Content-Length": len(data) - start}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        body = hub.damage(data[start:]) if request.place == "store" else data[start:]
        self.close_connection = len(body) != len(data) - start
        self.reply(206 if start else 200, headers, body)

    def handle(self):
        with contextlib.suppress(ConnectionError):  # a client may hang up on what it refuses
            super().handle()


class Hub:
    def __init__(self, files, tls=None):
        self.commits, self.requests, self.servers = {}, [], []
        self.overrides = {}  # headers of redirects
        self.ranges = True
        self.damage = lambda body: body  # changes what the store sends
        self.intercept = lambda handler, request: False  # true once it has replied
        self.push(files)
        self.url, self.store = self.serve(tls), self.serve(tls)

    def serve(self, tls):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub = self
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.servers.append(server)
        return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"

    def push(self, files):
        self.head = f"{len(self.commits) + 1:040x}"
        self.commits[self.head] = files

    def fetched(self):
        return sorted(r.file for r in self.requests if r.method == "GET" and r.place in HOLDERS)

    def close(self):
        while self.servers:
            server = self.servers.pop()
            server.shutdown()
            server.server_close()
