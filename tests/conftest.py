import gc
import os

import numpy as np
import pytest
from hypothesis import settings
from loopback import Provider
from safetensors.numpy import save_file
from support import ANTHROPIC, ROUTES, Agent, write
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from dynctx.providers import retry

_SETTING_PREFIXES = ("DYNCTX_", "ANTHROPIC_", "OPENAI_", "AWS_", "AZURE_", "GOOGLE_", "VERTEXAI_", "XAI_")

gc.disable()  # Until the tests are collected.
# Many tests start Python, which would otherwise compile every import each time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["NO_GCE_CHECK"] = "true"  # Google's SDK reads this on import, and else looks for a metadata service.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Collections would otherwise walk all of the SDKs' classes, again and again."""
    import anthropic  # noqa: F401
    import openai  # noqa: F401

    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the developer's keys, settings or sessions."""
    for name in list(os.environ):
        if name.startswith(_SETTING_PREFIXES) or name.upper().endswith(("_API_KEY", "_API_BASE", "_BASE_URL")):
            monkeypatch.delenv(name)
    (tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("DYNCTX_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DYNCTX_EMBEDDER", "none")
    monkeypatch.setenv("DYNCTX_SANDBOX", "false")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setattr(retry, "FIRST_WAIT", 0.01)
    return tmp_path / "home"


@pytest.fixture
def project(tmp_path, monkeypatch):
    (root := tmp_path / "project").mkdir()
    monkeypatch.chdir(root)
    return root


@pytest.fixture
def provider(monkeypatch, home):
    """Any request that a real API would refuse fails the test."""
    with Provider() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
    assert server.refusals == []


@pytest.fixture
def agent(project, provider):
    return Agent(project, provider, ANTHROPIC)


@pytest.fixture(params=ROUTES)
def any_agent(request, project, provider):
    """The agent on each wire format."""
    return Agent(project, provider, request.param)


@pytest.fixture
def table(tmp_path):
    """A static model that knows two synonyms."""
    tokenizer = Tokenizer(models.WordLevel({"[UNK]": 0, "car": 1, "automobile": 2, "user": 3}, "[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    write(tmp_path / "model/tokenizer.json", tokenizer.to_str())
    save_file(
        {"embeddings": np.array([[9, 9], [1, 0], [1, 0], [0, 1]], np.float32)}, tmp_path / "model/model.safetensors"
    )
    return str(tmp_path / "model")


@pytest.fixture
def onnx_model(tmp_path):
    """A transformer beside `table`, which gives each token the same vector."""
    from onnx import TensorProto, helper, numpy_helper

    rows = numpy_helper.from_array(np.array([[0, 0], [1, 0], [1, 0], [0, 1]], np.float32), "rows")
    ends = [
        helper.make_tensor_value_info(*each, None)
        for each in (("input_ids", TensorProto.INT64), ("out", TensorProto.FLOAT))
    ]
    graph = helper.make_graph(
        [helper.make_node("Gather", ["rows", "input_ids"], ["out"])], "g", ends[:1], ends[1:], [rows]
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    write(tmp_path / "model/model.onnx", model.SerializeToString())
