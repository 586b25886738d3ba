"""What search shows, how a query is widened, and the models that join without anyone waiting for them."""

import json
import os
import shutil
import subprocess

import ml_dtypes
import numpy as np
import pytest
from filelock import FileLock
from safetensors.numpy import save_file
from support import DYNCTX, cli, eventually, write

from dynctx import Codebase
from dynctx.codebase.embedders import open_embedder
from dynctx.codebase.search import reranker
from dynctx.codebase.search.chunks import chunks
from dynctx.codebase.search.documents import outlined
from dynctx.codebase.search.summaries import summaries
from dynctx.codebase.search.widening import widened
from dynctx.config.paths import index_folder
from dynctx.config.settings import DEFAULT_RERANKER, Settings


def found(code, query):
    return [(hit.path, hit.symbol) for hit in code.search(query)]


def test_several_definitions_of_a_file_are_shown_and_no_imports(project):
    imports = "from coupons import coupon, discount, expired_coupon_discount\n"
    functions = "".join(f"def {name}():\n    return 1\n" for name in ("coupon_discount", "ship", "discount_by_coupon"))
    write(project / "shop.py", imports + functions)
    write(project / "all.py", imports)
    for number in range(12):
        write(project / f"other{number}.py", "def report():\n    return 'a discount'\n")
    with Codebase(project) as code:
        hits = found(code, "the discount of a coupon")
        assert sorted(hits[:2]) == [("shop.py", "coupon_discount"), ("shop.py", "discount_by_coupon")]
        assert all(symbol for _, symbol in hits)
        assert ("all.py", "") in found(code, "expired_coupon_discount")  # Nothing else has this name.


def test_a_word_is_matched_by_a_like_one(project, table):
    write(project / "a.py", "def wash():\n    return automobile, user\n")
    write(project / "b.py", "def wash():\n    return bicycle, user\n")
    with Codebase(project, embedder=[table]) as code, code._indexes.ranked.current(None) as current:
        assert widened("wash my car", current.embedder, current.view.store.lexical.files) == {
            "wash": {"wash": 1},
            "car": {"car": 1, "automobil": 1},
        }
        assert found(code, "wash my car")[0] == ("a.py", "wash")


def test_the_first_search_waits_for_no_model_and_vectors_join_later(project, table, onnx_model, home):
    write(project / "garage.py", "def park(automobile):\n    pass\n")
    environment = os.environ | {"DYNCTX_EMBEDDER": f"distilled:{table}"}
    with FileLock(write(home / "cache/models/lock", "")):  # Distilling can't begin.
        done = subprocess.run([*DYNCTX, "search", "park"], env=environment, capture_output=True, text=True)
    assert done.stdout.startswith("garage.py:1-2 park")
    assert "Searched by words" in done.stderr
    eventually(lambda: list(index_folder(project).glob("*/*.vectors")), seconds=60)  # That command has long ended.
    with Codebase(project, embedder=[f"distilled:{table}"]) as code:
        assert found(code, "car") == [("garage.py", "park")]


def test_the_reranker_joins_in_the_background_and_follows_edits(project, table, monkeypatch):
    write(project / "a.py", 'def park():\n    """For a user."""\n')
    write(project / "b.py", 'def park():\n    """For an automobile."""\n')
    with Codebase(project, reranker=table) as code:
        eventually(lambda: found(code, "park a car")[0][0] == "b.py", seconds=60)
        write(project / "a.py", 'def park():\n    """For an automobile."""\n')
        write(project / "b.py", 'def park():\n    """For a user."""\n')
        code.index("search")
        assert found(code, "park a car")[0][0] == "a.py"
        monkeypatch.setattr(reranker, "MOST_FILES", 1)
        assert code._indexes.ranked.status()["reranker"] == "none (over 1 source files)"


def test_a_reranker_that_cannot_be_had_costs_nothing_but_a_line_of_status(project, monkeypatch):
    write(project / "a.py", "def park(): pass\n")
    monkeypatch.setenv("DYNCTX_RERANKER", "modernbert:/nowhere")
    assert "reranker: none (modernbert:/nowhere: /nowhere has no config.json)" in cli("index", "search").output
    assert cli("search", "park it").stdout.startswith("a.py")


@pytest.mark.parametrize(
    ("given", "chosen"),
    [({}, DEFAULT_RERANKER), ({"embedder": ["none"]}, ""), ({"embedder": ["./mine"]}, ""), ({"reranker": "None"}, "")],
)
def test_no_reranker_is_fetched_for_someone_who_chose_an_embedder(given, chosen):
    assert Settings(**given).chosen_reranker == chosen


def test_a_summary_has_names_and_first_sentences():
    text = "// Copyright us.\npackage a\n\n// Open starts it.\n// More.\nfunc Open() {}\n\nfunc (s S) close() {}\n"
    lines = text.split("\n")
    pieces = chunks(lines, outlined("a.go", text))
    assert summaries("x/y/z/a.go", lines, pieces) == ["y/z/a.go\n\nOpen: Open starts it.\nclose"]


def test_modernbert_is_moved_by_word_order_and_not_by_padding(tmp_path, table):
    random = np.random.default_rng(1)
    shapes = {"embeddings.tok_embeddings": (4, 8), "embeddings.norm": (8,), "final_norm": (8,)}
    layer = {"attn.Wqkv": (24, 8), "attn.Wo": (8, 8), "mlp.Wi": (12, 8), "mlp.Wo": (8, 6)}
    layer |= {"attn_norm": (8,), "mlp_norm": (8,)}
    shapes |= {f"layers.{number}.{name}": shape for number in (0, 1) for name, shape in layer.items()}
    folder = shutil.copytree(table, tmp_path / "bert")
    weights = {f"{name}.weight": random.normal(size=shape).astype(ml_dtypes.bfloat16) for name, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors")
    config = {"num_hidden_layers": 2, "num_attention_heads": 2, "global_attn_every_n_layers": 2, "norm_eps": 1e-5}
    config |= {"local_attention": 2, "global_rope_theta": 100, "local_rope_theta": 10}
    write(folder / "config.json", json.dumps(config))
    model = open_embedder(f"modernbert:{folder}")
    texts = ["user car automobile", "user " * 20, "user automobile car"]
    together = model.embed(texts)
    assert together == pytest.approx(model.embed(texts, query=True), abs=1e-4)
    assert together[0] @ together[2] < 0.9999
