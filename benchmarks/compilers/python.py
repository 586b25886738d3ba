"""Print a project's functions and calls as JSON lines, as the pyright language server sees them.

python python.py PROJECT PYRIGHT-LANGSERVER
"""

import ast
import itertools
import json
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

root = Path(sys.argv[1])
server = subprocess.Popen([sys.argv[2], "--stdio"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
numbers = itertools.count()


def send(**message):
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    server.stdin.flush()


def ask(method, **params):
    send(id=next(numbers), method=method, params=params)
    while True:
        length = int(server.stdout.readline().split()[1])
        server.stdout.readline()
        message = json.loads(server.stdout.read(length))
        if "method" not in message:
            return message.get("result")


def definitions(file, line, column):
    position = {"line": line - 1, "character": column}
    found = ask("textDocument/definition", textDocument={"uri": file.as_uri()}, position=position) or []
    prefix = f"file://{root}/"
    places = [(unquote(each["uri"]).removeprefix(prefix), each["range"]["start"]["line"] + 1) for each in found]
    # After `add = table.add`, a call of `add` is a call of that method.
    followed = [each for place in places if place in aliases for each in definitions(*aliases[place])]
    return places + followed


ask("initialize", processId=None, rootUri=root.as_uri(), rootPath=str(root), capabilities={})
send(method="initialized", params={})
trees = {}
for file in sorted(root.rglob("*.py")):
    try:
        trees[file] = list(ast.walk(ast.parse(file.read_bytes())))
    except SyntaxError:
        continue
functions = ast.FunctionDef | ast.AsyncFunctionDef
defined = {node.name for nodes in trees.values() for node in nodes if isinstance(node, functions)}
aliases = {}
for file, nodes in trees.items():
    defined |= {node.asname for node in nodes if isinstance(node, ast.alias) and node.asname}
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], ast.Attribute(attr=member) as value) if name == member:
                aliases[str(file.relative_to(root)), node.lineno] = file, value.end_lineno, value.end_col_offset - 1
for file, nodes in trees.items():
    path = str(file.relative_to(root))
    print(json.dumps({"file": path}))
    for node in nodes:
        for field in ("body", "orelse"):
            body = getattr(node, field, None)
            # Of several overloads, the last is the function.
            own = {each.name: each for each in body if isinstance(each, functions)} if isinstance(body, list) else {}
            for name, each in own.items():
                print(json.dumps({"function": name, "at": [path, each.lineno]}))
        for callee in [node.func] if isinstance(node, ast.Call) else getattr(node, "decorator_list", ()):
            if (name := getattr(callee, "attr", None) or getattr(callee, "id", None)) in defined:
                found = definitions(file, callee.end_lineno, callee.end_col_offset - 1)
                print(json.dumps({"call": name, "at": [path, callee.end_lineno], "of": found}))
server.terminate()
