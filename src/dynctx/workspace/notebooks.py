"""Editing a Jupyter notebook by the text of its cells, which is how `read` shows it."""

import json
import re
from collections.abc import Sequence
from typing import Any

from dynctx.errors import DynctxError
from dynctx.workspace.conversions import joined
from dynctx.workspace.edits import Replacement, with_conventions


def edit_notebook(
    before: bytes, notebook: dict[str, Any], replacements: Sequence[Replacement]
) -> tuple[bytes, list[str]] | None:
    """Return the new file and the numbers of the cells that changed, or None if the text is not a cell's."""
    changed: set[int] = set()
    for replacement in replacements:
        sources = [joined(cell.get("source")) for cell in notebook["cells"]]
        count = sum(source.count(replacement.old) for source in sources)
        if not count or not replacement.old:
            return None
        if count > 1 and not replacement.everywhere:
            raise DynctxError(f"Nothing was changed. `old` occurs {count} times. Add lines, or set replace_all.")
        for index, source in enumerate(sources):
            if replacement.old in source:
                lines = re.findall(r".*\n|.+", source.replace(replacement.old, replacement.new))
                notebook["cells"][index]["source"] = lines
                changed.add(index + 1)
    indent = re.search(rb"\n([ \t]+)", before)
    text = json.dumps(notebook, indent=indent[1].decode() if indent else None, ensure_ascii=False)
    if before.endswith(b"\n"):
        text += "\n"
    return with_conventions(text.encode(errors="backslashreplace"), before), [str(each) for each in sorted(changed)]
