"""Text to vectors. An embedder is named as `KIND:NAME`, or by a hub name or a folder alone."""

from collections.abc import Sequence

from dynctx.codebase.embedders.base import Embedder
from dynctx.errors import DynctxError

KINDS = ("static", "onnx", "distilled", "modernbert", "voyage", "openai")


def open_embedder(name: str, *, fetch: bool = True) -> Embedder:
    """Open the embedder called `name`. Unless `fetch` is set, fail rather than download or distil a model."""
    kind, _, model = name.partition(":")
    if (kind := kind.lower()) not in KINDS:
        from dynctx.codebase.embedders.files import kind_of

        kind = kind_of(name, fetch=fetch)
        model = name
    if kind in ("voyage", "openai"):
        from dynctx.codebase.embedders.hosted import Hosted

        return Hosted(kind, model)
    if kind == "onnx":
        from dynctx.codebase.embedders.onnx import Transformer

        return Transformer(model, fetch=fetch)
    if kind == "modernbert":
        from dynctx.codebase.embedders.modernbert import ModernBert

        return ModernBert(model, fetch=fetch)
    from dynctx.codebase.embedders.static import Static

    if kind == "static":
        return Static(model, fetch=fetch)
    from dynctx.codebase.embedders.distil import distilled

    return Static(str(distilled(model, fetch=fetch)), fetch=False)


def first_available(names: Sequence[str]) -> tuple[tuple[str, Embedder] | None, list[str]]:
    """Return the first embedder that opens, with its name, and the reason why each one before it did not."""
    reasons: list[str] = []
    for name in names:
        if name.lower() == "none":
            return None, [*reasons, "the embedder is set to none"]
        try:
            return (name, open_embedder(name)), reasons
        except DynctxError as error:
            reasons.append(f"{name}: {error}")
    return None, reasons or ["no embedder is set"]
