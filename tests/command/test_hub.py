import fcntl
import json
import os
import shutil
import ssl
import subprocess
from pathlib import Path

from harness import ROOT, Case, chain_files, chain_tensors, main, safetensors
from mock_hub import NAME, Hub, etag

FILES = chain_files()
WEIGHTS = FILES["model.safetensors"]
INDEX = "model.safetensors.index.json"


def sharded(first="one.safetensors", second="two #2.safetensors"):
    tensors = list(chain_tensors().items())
    shards = {first: dict(tensors[:3]), second: dict(tensors[3:])}
    index = {"weight_map": {name: file for file, part in shards.items() for name in part}}
    files = {name: data for name, data in FILES.items() if name != "model.safetensors"}
    files |= {file: safetensors(part) for file, part in shards.items()}
    return files | {INDEX: json.dumps(index).encode()}


class HubCase(Case):
    def setUp(self):
        super().setUp()
        del self.env["HF_HUB_OFFLINE"]
        self.serve(FILES | {"README.md": b"unneeded", "pytorch_model.bin": b"unneeded"})
        self.cache = self.folder / ".cache/huggingface/hub"
        self.repo = self.cache / "models--owner--model"
        self.blob = self.repo / "blobs" / etag("model.safetensors", WEIGHTS)
        self.partial = self.blob.with_suffix(".incomplete")

    def serve(self, files, tls=None):
        self.hub = Hub(files, tls)
        self.addCleanup(self.hub.close)
        self.env["HF_ENDPOINT"] = self.hub.url + "/"

    def pull(self, files=FILES, **options):
        folder = Path(self.omni("pull", NAME, **options).decode().removesuffix("\n"))
        found = {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
        self.assertTrue(found == files, sorted(found))
        return folder

    def refused(self, says):
        self.assertEqual(self.omni("pull", NAME, status=1, says=says), b"")
        for part in self.repo / "snapshots", self.repo / "refs":
            self.assertFalse(part.exists())

    def answers(self, **options):
        self.assertEqual(self.omni("run", NAME, "-p", "hi", **options), b"abc")

    def leave_partial(self, data):
        self.partial.parent.mkdir(parents=True, exist_ok=True)
        self.partial.write_bytes(data)

    def ranges(self):
        return [r.range for r in self.hub.requests if r.place == "store"]


class Layout(HubCase):
    def test_standard_layout_and_only_what_is_needed(self):
        folder = self.pull()
        self.assertEqual(folder, self.repo / "snapshots" / self.hub.head)
        self.assertEqual(self.hub.fetched(), sorted(FILES))
        self.assertEqual((self.repo / "refs/main").read_text(), self.hub.head)
        for name, data in FILES.items():
            self.assertEqual(os.readlink(folder / name), "../../blobs/" + etag(name, data))
        self.assertEqual(len(os.listdir(self.repo / "blobs")), len(FILES))
        self.assertEqual(sorted(os.listdir(self.repo)), [".no_exist", "blobs", "refs", "snapshots"])

    def test_cached_model_needs_no_network(self):
        self.answers()
        self.hub.requests.clear()
        self.answers()
        self.assertEqual(self.hub.requests, [])

    def test_tokenize_fetches_no_weights_and_run_adds_them(self):
        self.assertEqual(self.omni("tokenize", NAME, "-p", "hi"), b"[104, 105]\n")
        self.assertNotIn("model.safetensors", self.hub.fetched())
        self.answers()
        self.assertEqual(self.hub.fetched(), sorted(FILES))

    def test_shards(self):
        self.hub.push(sharded())
        self.pull(sharded())
        self.hub.requests.clear()
        self.answers()
        self.assertEqual(self.hub.requests, [])

    def test_pytorch_weights_and_a_sentencepiece_tokenizer(self):
        names = {"model.safetensors": "pytorch_model.bin", "tokenizer.json": "tokenizer.model"}
        self.hub.push(files := {names.get(name, name): data for name, data in FILES.items()})
        self.pull(files)
        self.env["HF_HUB_OFFLINE"] = "1"
        self.pull(files)

    def test_shard_in_a_subfolder(self):
        self.hub.push(files := sharded("a/b/one.safetensors"))
        self.pull(files)
        self.answers()

    def test_a_vocabulary_with_merges(self):
        vocab = json.dumps(json.loads(FILES["tokenizer.json"])["model"]["vocab"]).encode()
        files = {name: data for name, data in FILES.items() if name != "tokenizer.json"}
        self.hub.push(files := files | {"vocab.json": vocab, "merges.txt": b"#version: 0.2"})
        self.pull(files)
        self.assertEqual(json.loads(self.omni("tokenize", NAME, "-p", "hi")), list(b"hi"))

    def test_older_variables(self):
        self.env["HUGGINGFACE_HUB_CACHE"] = str(self.folder / "old")
        self.env["TRANSFORMERS_OFFLINE"] = "Yes"
        self.refused("forbids a download")
        self.env["HF_HUB_OFFLINE"] = "0"
        self.assertTrue(self.pull().is_relative_to(self.folder / "old"))

    def test_pull_updates_and_reuses_blobs(self):
        old = self.pull()
        self.hub.push(files := FILES | {"chat_template.jinja": b"3"})
        self.answers()
        self.hub.requests.clear()
        self.assertNotEqual(self.pull(files), old)
        self.assertEqual(self.hub.fetched(), ["chat_template.jinja"])
        self.assertEqual(self.omni("run", NAME, "-p", "hi"), b"de")

    def test_push_during_a_download_is_not_mixed_in(self):
        first = self.hub.head
        self.hub.intercept = lambda *_: self.hub.push(dict.fromkeys(FILES, b"newer"))
        self.assertEqual(self.pull().name, first)

    def test_cache_variables_in_rising_precedence(self):
        for variable, value, cache in (
            ("XDG_CACHE_HOME", f"{self.folder}/x", "x/huggingface/hub"),
            ("HF_HOME", "~/h", "h/hub"),
            ("HF_HUB_CACHE", f"{self.folder}/c c", "c c"),
        ):
            self.env[variable] = value
            self.assertEqual(self.pull().parents[2], self.folder / cache)

    def test_offline(self):
        self.env["HF_HUB_OFFLINE"] = "TRUE"
        self.refused("HF_HUB_OFFLINE")
        self.assertEqual(self.hub.requests, [])
        self.env["HF_HUB_OFFLINE"] = "0"
        self.pull()
        self.hub.close()
        self.omni("pull", NAME, status=1, says="cannot get it from")
        self.env["HF_HUB_OFFLINE"] = "1"
        self.pull()

    def test_lost_blob_is_fetched_again(self):
        self.pull()
        self.blob.unlink()
        self.answers(says="downloading model.safetensors")
        self.blob.write_bytes(b"cut")
        self.pull()

    def test_gaps_of_another_client_are_filled_once_at_its_commit(self):
        (self.pull() / "tokenizer_config.json").unlink()
        shutil.rmtree(self.repo / ".no_exist")
        self.hub.push(dict.fromkeys(FILES, b"newer"))
        self.answers()
        self.hub.requests.clear()
        self.answers()
        self.assertEqual(self.hub.requests, [])

    def test_snapshot_from_another_client(self):
        self.pull()
        shutil.rmtree(self.repo / ".no_exist")
        self.hub.close()
        self.answers(says="using the cached files")

        listing = self.repo / "trees" / f"{self.hub.head}.json"
        listing.parent.mkdir()
        listing.write_text(json.dumps({"files": {name: {} for name in FILES}}))
        self.answers()
        self.assertNotIn("cached", self.stderr)
        listing.write_text(json.dumps({"files": {"chat_template.jinja": {}}}))
        self.omni("run", NAME, "-p", "hi", status=1, says="cannot get it from")

    def test_waits_for_another_download(self):
        lock = self.cache / ".locks" / self.repo.name / f"{self.blob.name}.lock"
        lock.parent.mkdir(parents=True)
        with lock.open("w") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            process = self.start("pull", NAME)
            self.assertTrue(any(b"waiting" in line for line in process.stderr))
            self.blob.write_bytes(WEIGHTS)
        self.assertEqual(process.wait(60), 0)
        self.assertNotIn("model.safetensors", self.hub.fetched())

    def test_mistyped_paths_ask_no_server(self):
        (self.folder / "owner").mkdir()
        for path in "./a/b", "a/b/c", "/a", "gpt2", "../a", "a/b.safetensors", "a/", NAME:
            self.omni("info", path, status=1, says=f"{path}: no such file or folder")
        self.assertEqual(self.hub.requests, [])
        self.pull()
        self.answers()


class Gguf(HubCase):
    def setUp(self):
        super().setUp()
        fixtures = ROOT / "tests/fixtures/gguf"
        self.parts = {
            f"Q8_0/{path.name.replace('qwen2', 'm-Q8_0')}": path.read_bytes()
            for path in sorted(fixtures.glob("qwen2-0*"))
        }
        names = (
            "m-Q4_K",
            "m-Q4_K_M",
            "m.f16",
            "m-BF16",
            "mmproj-m-F16",
            "mtp-m-F16",
            "a-Q2_K",
            "b-Q2_K",
        )
        self.files = {f"{name}.gguf": name.encode() for name in names} | self.parts
        self.hub.push(self.files)

    def get(self, quant):
        path = Path(self.omni("pull", f"{NAME}:{quant}").decode().removesuffix("\n"))
        return str(path.relative_to(self.repo / "snapshots" / self.hub.head))

    def test_one_file_by_its_type_or_name(self):
        for quant, file in (
            ("Q4_K", "m-Q4_K.gguf"),
            ("q4_k_m", "m-Q4_K_M.gguf"),
            ("F16", "m.f16.gguf"),
            ("b-Q2_K.gguf", "b-Q2_K.gguf"),
        ):
            self.hub.requests.clear()
            self.assertEqual(self.get(quant), file)
            self.assertEqual(self.hub.fetched(), [file])

    def test_any_command_gets_all_parts_and_then_needs_no_network(self):
        self.assertIn(b"qwen2", self.omni("info", f"{NAME}:Q8_0"))
        self.assertEqual(self.hub.fetched(), list(self.parts))
        self.hub.push(self.files)
        self.get("BF16")
        self.hub.requests.clear()
        self.assertIn(b"qwen2", self.omni("info", f"{NAME}:Q8_0"))
        self.assertEqual(self.hub.requests, [])

    def test_whole_file_before_its_parts(self):
        self.hub.push({"m-Q8_0-00001-of-00001.gguf": b"part", "m-Q8_0.gguf": b"whole"})
        self.assertEqual(self.get("Q8_0"), "m-Q8_0.gguf")

    def test_refusals_say_what_there_is(self):
        self.hub.push({name: data for name, data in self.files.items() if "00002" not in name})
        for name, says in (
            (f"{NAME}:Q5_0", "m-Q4_K.gguf, m-Q4_K_M.gguf"),
            (f"{NAME}:Q2_K", "There are: a-Q2_K.gguf, b-Q2_K.gguf\n"),
            (f"{NAME}:Q8_0", "has no Q8_0/m-Q8_0-00002"),
            (NAME, f"{NAME}:QUANT"),
            ("owner/other:Q8_0", "no such model"),
        ):
            self.omni("pull", name, status=1, says=says)
        self.assertFalse((self.repo / "snapshots").exists())
        self.omni("pull", f"{NAME}:", status=2, says="not a hub name")

    def test_listed_names_stay_inside_the_cache(self):
        self.hub.push({"../../../../out-Q4_0.gguf": b"out"})
        self.omni("pull", f"{NAME}:Q4_0", status=1, says="There are: none")
        self.hub.intercept = lambda handler, _: not handler.reply(200, body=b"<html>")
        self.omni("pull", f"{NAME}:Q4_0", status=1, says="no valid list")


class Transfers(HubCase):
    def test_broken_connections_resume(self):
        self.hub.damage = lambda body: body[:300_000]
        self.pull()
        self.assertEqual(self.ranges(), [None, "bytes=300000-", "bytes=600000-"])

    def test_failure_leaves_nothing_that_looks_whole(self):
        self.leave_partial(WEIGHTS[:1000])
        self.hub.damage = lambda body: b""
        self.refused("the next try will resume")
        self.assertFalse(self.blob.exists())
        self.hub.damage = lambda body: body
        self.pull(says="resuming")
        self.assertEqual(self.ranges()[-1], "bytes=1000-")
        self.assertFalse(self.partial.exists())

    def test_any_leftover_ends_well(self):
        for leftover in WEIGHTS, WEIGHTS + b"more", b"wrong start":
            self.leave_partial(leftover)
            self.pull()
            self.blob.unlink()

    def test_server_that_cannot_resume(self):
        self.leave_partial(WEIGHTS[:1000])
        self.hub.ranges = False
        self.pull()

    def test_wrong_large_file(self):
        self.hub.damage = lambda body: body[::-1]
        self.refused("model.safetensors: what arrived does not match its checksum")
        self.assertFalse(self.blob.exists() or self.partial.exists())

    def test_wrong_small_file(self):
        self.hub.overrides = {"X-Linked-Etag": 'W/"' + "a" * 40 + '"'}
        self.refused("config.json: what arrived does not match its checksum")

    def test_more_than_the_stated_size(self):
        self.hub.overrides = {"X-Linked-Size": 10}
        self.refused("more than the file's size")

    def test_passing_server_error(self):
        errors = [503, 429]
        self.hub.intercept = lambda handler, _: errors and not handler.reply(errors.pop())
        self.pull()

    def test_rate_limits_are_waited_for(self):
        limits = {"store": {"Retry-After": 1}, "resolve": {"RateLimit": '"resolvers";r=0;t=1'}}

        def limit(handler, request):
            return request.place in limits and not handler.reply(429, limits.pop(request.place))

        self.hub.intercept = limit
        self.pull()
        self.assertEqual(self.stderr.count("a pause of 1 s"), 2)
        limits["resolve"] = {"Retry-After": 86400, "X-Error-Message": "Over \x1b[1mquota"}
        self.omni("pull", NAME, status=1, says="HTTP 429: Over ?[1mquota")

    def test_mirror_without_redirects(self):
        def mirror(handler, request):
            data = FILES.get(request.file, b"")
            headers = {"ETag": f'"{etag(request.file, data)}"', "X-Repo-Commit": self.hub.head}
            return not (handler.reply(200, headers, data) if data else handler.reply(404))

        self.hub.intercept = mirror
        self.pull()


class Access(HubCase):
    def tokens(self):
        seen = {(r.place == "store", r.token) for r in self.hub.requests}
        self.hub.requests.clear()
        shutil.rmtree(self.cache)
        return seen

    def test_token_goes_to_the_hub_alone(self):
        self.pull()
        self.assertEqual(self.tokens(), {(False, None), (True, None)})
        (self.cache.parent / "token").write_text("from-file\n")
        self.pull()
        self.assertEqual(self.tokens(), {(False, "Bearer from-file"), (True, None)})
        self.env["HUGGING_FACE_HUB_TOKEN"] = "older"
        self.pull()
        self.assertEqual(self.tokens(), {(False, "Bearer older"), (True, None)})
        self.env["HF_TOKEN"] = "from-variable"
        for store in self.hub.store, self.hub.url.replace("127.0.0.1", "localhost"):
            self.hub.store = store
            self.pull()
            self.assertEqual(self.tokens(), {(False, "Bearer from-variable"), (True, None)})
        self.env["HF_HUB_DISABLE_IMPLICIT_TOKEN"] = "1"
        self.pull()
        self.assertEqual(self.tokens(), {(False, None), (True, None)})

    def test_the_hubs_own_reason_is_given(self):
        for status, message, says in (
            (401, "Invalid credentials in Authorization header", "rejects the token"),
            (403, "Access to this resource is disabled.", "is disabled"),
        ):
            reply = status, {"X-Error-Message": message}
            self.hub.intercept = lambda handler, _, reply=reply: not handler.reply(*reply)
            self.refused(says)

    def test_missing_and_gated_models(self):
        self.omni("run", "owner/other", "-p", "hi", status=1, says="no such model on the hub")
        for status, code, says in (
            (401, "GatedRepo", "is gated"),
            (403, "GatedRepo", "is gated"),
            (403, "", "refuses access"),
            (404, "RepoNotFound", "no such model"),
            (404, "", "no such model"),
        ):
            reply = status, {"X-Error-Code": code}
            self.hub.intercept = lambda handler, _, reply=reply: not handler.reply(*reply)
            self.refused(says)
        self.assertFalse(self.cache.exists())

    def test_missing_weights(self):
        for lost, says in (INDEX, "no safetensors or"), ("one.safetensors", "no one.safe"):
            self.hub.push({name: data for name, data in sharded().items() if name != lost})
            self.refused(says)

    def test_names_stay_inside_the_cache(self):
        for header, says in ("X-Linked-Etag", "valid ETag"), ("X-Repo-Commit", "valid X-Repo-Commit"):
            self.hub.overrides = {header: "../../../../out"}
            self.refused(says)
        self.hub.overrides = {}
        for shard in "../../../../../out", f"{self.folder}/out", "a/../../out", "":
            self.hub.push(sharded(shard))
            self.refused("no file inside the model")
        self.assertEqual(list(self.folder.rglob("out*")), [])

    def test_certificates(self):
        key, certificate = self.folder / "key.pem", self.folder / "certificate.pem"
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hub"
        more = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
        subprocess.run(request.split() + more, check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        plain = self.hub
        self.serve(FILES, tls)
        self.refused("certificate")
        for variable in "SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE":
            self.env[variable] = str(certificate)
            self.pull()
            del self.env[variable]

        self.env["SSL_CERT_FILE"] = str(certificate)
        self.hub.store = plain.store
        shutil.rmtree(self.cache)
        self.refused("cannot download model.safetensors")
        self.assertEqual(plain.requests, [])


if __name__ == "__main__":
    main()
