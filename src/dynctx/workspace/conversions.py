"""The text of files that are not plain UTF-8: PDFs, notebooks and UTF-16."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dynctx.errors import DynctxError
from dynctx.workspace.text import as_text, wide_encoding

_LARGEST = 100_000_000
_MOST_PAGES = 2000
_LONGEST_CELL_OUTPUT = 2000


def needs_conversion(file: Path) -> bool:
    with file.open("rb") as stream:
        start = stream.read(5)
    return start == b"%PDF-" or file.suffix.lower() == ".ipynb" or bool(wide_encoding(start))


def converted_text(file: Path, name: str) -> str:
    """Return the text of a file that `needs_conversion`. Errors call it `name`."""
    if file.stat().st_size > _LARGEST:
        raise DynctxError(f"{name} is over {_LARGEST:,} bytes. Convert it with a command.")
    data = file.read_bytes()
    if data.startswith(b"%PDF-"):
        return _pdf_text(file, name)
    if file.suffix.lower() == ".ipynb" and (notebook := parsed_notebook(data)):
        return "\n".join(_notebook_rows(notebook))
    return as_text(data)


def parsed_notebook(data: bytes) -> dict[str, Any] | None:
    """Return a notebook's JSON, or None if it is broken or older than format 4."""
    try:
        notebook = json.loads(data)
    except (ValueError, RecursionError):
        return None
    cells = notebook.get("cells") if isinstance(notebook, dict) else None
    return notebook if isinstance(cells, list) and all(isinstance(cell, dict) for cell in cells) else None


def joined(lines: object) -> str:
    """Return a notebook's text field, which is a string or a list of lines."""
    return "".join(map(str, lines)) if isinstance(lines, list) else str(lines or "")


def _pdf_text(file: Path, name: str) -> str:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # It warns on stderr of every flaw that it works round.
    try:
        pages = pypdf.PdfReader(file).pages
        if len(pages) > _MOST_PAGES:
            raise DynctxError(f"{name} has over {_MOST_PAGES:,} pages. Convert a part of it with a command.")
        texts = [page.extract_text().strip() for page in pages]
    except pypdf.errors.FileNotDecryptedError as error:
        raise DynctxError(f"{name} is a PDF that needs a password.") from error
    except (pypdf.errors.PyPdfError, ValueError, KeyError, TypeError, AttributeError, NotImplementedError) as error:
        raise DynctxError(f"{name} is a damaged PDF: {error}") from error
    if not any(texts):
        raise DynctxError(f"{name} is a PDF with no text, such as a scan. Turn its pages into images to see them.")
    return "\n".join(f"[Page {number}]\n{text}" for number, text in enumerate(texts, 1))


def _notebook_rows(notebook: dict[str, Any]) -> Iterator[str]:
    for number, cell in enumerate(notebook["cells"], 1):
        yield f"[Cell {number}, {cell.get('cell_type')}]"
        yield joined(cell.get("source"))
        outputs = [_output_text(each) for each in cell.get("outputs") or () if isinstance(each, dict)]
        if text := "\n".join(outputs):
            yield "[Output]"
            yield text[:_LONGEST_CELL_OUTPUT]
            if len(text) > _LONGEST_CELL_OUTPUT:
                yield f"[{len(text) - _LONGEST_CELL_OUTPUT:,} more characters: grep the notebook]"


def _output_text(output: dict[str, Any]) -> str:
    if output.get("output_type") == "error":
        return f"{output.get('ename')}: {output.get('evalue')}"
    data = output.get("data") or {}
    images = [f"[{kind}]" for kind in data if kind.startswith("image/")]
    return " ".join([*images, joined(output.get("text") or data.get("text/plain")).rstrip()])
