import json
import os
import socket
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import libomni

ROOT = Path(__file__).resolve().parents[3]
FIXTURES = ROOT / "tests/fixtures"
sys.path.append(str(ROOT / "tests/command"))
import harness  # noqa: E402

# After "T" the chain model writes these tokens.
PIECES = [
    "<think>Hm.</think>",
    "Adding.",
    '<tool_call>{"name": "add", ',
    '"arguments": {"a": 1}}',
    "</tool_call>",
]


def expected(name):
    tensors = harness.read_safetensors((FIXTURES / name / "expected.safetensors").read_bytes())
    return {key: np.reshape(values, shape) for key, (shape, values) in tensors.items()}


@pytest.fixture(scope="session")
def chain_folder(tmp_path_factory):
    """Its tokens are bytes: "1" leads to "abc", "G" to "ü€", "0" to a NUL, and "~" never ends."""
    ids = range(harness.END + 1, harness.END + 1 + len(PIECES))
    successors = dict(zip([ord("T"), *ids], ids, strict=False)) | {ord("0"): 0, 0: ord("z")}
    with mock.patch.dict(harness.SUCCESSOR, successors):
        files = harness.chain_files()
    tokenizer = json.loads(files["tokenizer.json"])
    for token, piece in zip(ids, PIECES, strict=True):
        added = {"id": token, "content": piece, "special": False, "normalized": False}
        tokenizer["added_tokens"].append(added)
    folder = tmp_path_factory.mktemp("chain")
    for name, data in (files | {"tokenizer.json": json.dumps(tokenizer).encode()}).items():
        (folder / name).write_bytes(data)
    return folder


@pytest.fixture
def chain(chain_folder):
    return libomni.Model(chain_folder, backend="cpu", threads=1)


@pytest.fixture
def llama():
    return libomni.Model(FIXTURES / "tiny-llama", backend="reference")


@pytest.fixture(scope="session")
def smol():
    folder = Path(
        os.environ.get("OMNI_TEST_DOWNLOADS", ROOT / "build/downloads"), "SmolLM2-135M-Instruct"
    )
    if not folder.exists():
        pytest.skip("SmolLM2-135M-Instruct was not downloaded")
    return folder


@pytest.fixture(scope="session")
def cluster():
    """Two Ray nodes of one CPU each, which talk to nothing but each other, on loopback."""

    def listen_on_loopback():
        """Each replica of Ray Serve would open a port on every interface."""
        from ray._common import tls_utils

        add = tls_utils.add_port_to_grpc_server
        tls_utils.add_port_to_grpc_server = lambda to, at: add(to, at.replace("[::]", "127.0.0.1"))

    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", home)
        patch.setenv("RAY_TMPDIR", home)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system: loopback only
        import ray
        from ray.cluster_utils import Cluster

        # Even with the dashboard and statistics off, this process would ask the clouds' metadata
        # services where it is, and tell Ray's makers that statistics are off.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        nodes = Cluster()
        try:
            for _ in range(2):
                nodes.add_node(node_ip_address="127.0.0.1", include_dashboard=False, no_monitor=True)
            ray.init(nodes.address, runtime_env={"worker_process_setup_hook": listen_on_loopback})
            yield
        finally:
            ray.shutdown()
            nodes.shutdown()


@pytest.fixture(scope="session")
def proxy(cluster):
    """Starts Ray Serve on a free port."""
    from ray import serve

    with socket.create_server(("127.0.0.1", 0)) as probe:
        free = probe.getsockname()[1]
    serve.start(proxy_location="HeadOnly", http_options={"host": "127.0.0.1", "port": free})
    yield free
    serve.shutdown()


@pytest.fixture
def port(proxy):
    from ray import serve

    yield proxy
    serve.delete("default")
