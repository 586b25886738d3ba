"""The data folders that ship with dynctx."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent

DEMO_FOLDER = "dynctx-demo-"
"""How the name of the temporary folder starts in which the demo is played."""


def bundled_folder(name: str) -> Path:
    """Return a data folder, which a wheel has inside the package and a checkout has at its top."""
    packed = _PACKAGE / "data" / name
    return packed if packed.is_dir() else _PACKAGE.parent.parent / name
