"""Makes screenshot.svg: the real app at the end of the demo. Run it with `uv run docs/screenshot.py`."""

import asyncio
import os
import re
import tempfile
from pathlib import Path

from dynctx.tui.launch import build_app


async def capture(root):
    app = build_app(root, {"model": "ollama:unused"}, "/demo")
    async with app.run_test(size=(144, 40)) as pilot:
        while not (app.controller and app.controller.in_demo and not app.controller.busy):
            await pilot.pause(0.2)
        await pilot.pause(0.5)
        return app.export_screenshot(title="dynctx")


with tempfile.TemporaryDirectory() as folder:
    os.environ["DYNCTX_HOME"] = f"{folder}/home"
    (project := Path(folder, "project")).mkdir()
    image = re.sub(r"(?s)@font-face \{.*?\}", "", asyncio.run(capture(project)))
    Path(__file__).with_name("screenshot.svg").write_text(image.replace("Fira Code", "DejaVu Sans Mono, Menlo"))
