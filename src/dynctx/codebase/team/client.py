"""The server's routes, for one clone and one embedder. Only proofs, encrypted paths and vectors are sent."""

import base64
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import httpx2
import numpy as np
from more_itertools import constrained_batches, sliced

from dynctx.codebase.embedders.base import Vectors
from dynctx.codebase.search.manager import FOLDER
from dynctx.codebase.team.keys import Keys
from dynctx.codebase.team.link import Link
from dynctx.codebase.team.protocol import LARGEST_REQUEST, MOST_HITS, MOST_ITEMS
from dynctx.config.network import blocking_client
from dynctx.errors import DynctxError

_BATCH_BYTES = LARGEST_REQUEST // 4
_MOST_WAITS = 3
_LONGEST_WAIT_SECONDS = 60
_GREETING_SECONDS = 3
_LARGEST_COMPONENT = 1.01
"""No component of a unit vector is larger, allowing for rounding."""

_Item = TypeVar("_Item")


class Unreachable(DynctxError):
    """The server is down, slow or refusing. Local work goes on."""


class Client:
    """A connection to the team's server. Any failure raises `Unreachable`."""

    def __init__(self, link: Link, identity: str, dimensions: int, *, timeout: float, patient: bool = True) -> None:
        """`identity` is the embedder's. A `patient` client waits out a rate limit."""
        self.keys = Keys(link.key, f"{FOLDER}\0{identity}")
        self.bytes_sent = self.bytes_received = 0
        self._dimensions = dimensions
        self._patient = patient
        self._space = f"v1/spaces/{self.keys.name('space')}-{dimensions}"
        self._index = f"{self._space}/index"
        headers = {"authorization": f"Bearer {link.token}", "content-type": "application/json"}
        headers["dynctx-clone"] = self.keys.name("clone", link.clone)
        self._http = blocking_client(link.url, headers=headers, timeout=timeout)

    def close(self) -> None:
        self._http.close()

    def greet(self) -> None:
        """Check that the server answers, with a short timeout.

        This way a server that hangs holds up a build for seconds, and not for as long as an upload may take.
        """
        with _catching_network_errors():
            self._http.get("health", timeout=_GREETING_SECONDS)

    def open(self, simhash: bytes) -> None:
        """Open this clone's index. A new one starts as a copy of the team's nearest, with nothing in it proved."""
        self._post(f"{self._index}/open", {"simhash": _base64(simhash)})

    def differing(self, nodes: Mapping[str, bytes | None]) -> list[str]:
        """Send some nodes' hashes, and return the names of those that differ on the server.

        A node that is the same proves the files under it. One that is None is removed, with all under it.
        """
        body = {"nodes": {name: node_hash and _base64(node_hash) for name, node_hash in nodes.items()}}
        with _catching_bad_answers():
            return [name for name in self._post(f"{self._index}/compare", body)["differing"] if nodes[name]]

    def put_leaves(self, leaves: Mapping[str, Sequence[tuple[bytes, bytes]]]) -> None:
        """Replace some leaves of the tree. Each comes with all its files, as pairs of encrypted path and proof."""
        rows = [(name, [[_base64(path), _base64(proof)] for path, proof in files]) for name, files in leaves.items()]
        for batch in _batches(rows):
            self._post(f"{self._index}/leaves", {"leaves": dict(batch)})

    def undescribed(self) -> set[str]:
        """Return our files whose chunks nobody has listed yet."""
        with _catching_bad_answers():
            paths = self._post(f"{self._index}/undescribed", {})["paths"]
            return set(filter(None, (self.keys.decrypt(base64.b64decode(path)) for path in paths)))

    def describe(self, files: Sequence[tuple[bytes, Sequence[str]]]) -> None:
        """List some files' chunks on the server. Each file is given as its proof and its chunks' texts, in order."""
        for batch in _batches([(_base64(proof), self._proofs(texts)) for proof, texts in files]):
            self._post(f"{self._space}/files", {"files": dict(batch)})

    def vectors(self, texts: Sequence[str]) -> dict[str, bytes]:
        """Return the vectors that the team has for these texts, as 16-bit floats."""
        found: dict[str, bytes] = {}
        step = min(MOST_ITEMS, _BATCH_BYTES // (3 * self._dimensions))  # In base64, a component takes under 3 bytes.
        for batch in sliced(texts, step):
            with _catching_bad_answers():
                answers = self._post(f"{self._space}/vectors/get", {"proofs": self._proofs(batch)})["vectors"]
                found |= {text: base64.b64decode(each) for text, each in zip(batch, answers, strict=True) if each}
        return {text: data for text, data in found.items() if self._is_vector(data)}

    def lacking(self, texts: Sequence[str]) -> list[str]:
        """Return the texts that the team has no vector for."""
        found = []
        for batch in sliced(texts, MOST_ITEMS):
            with _catching_bad_answers():
                places = self._post(f"{self._space}/vectors/lacking", {"proofs": self._proofs(batch)})["lacking"]
                found += [batch[place] for place in places]
        return found

    def put_vectors(self, texts: Sequence[str], vectors: Vectors) -> None:
        rows = list(zip(self._proofs(texts), map(_packed, vectors), strict=True))
        for batch in _batches(rows):
            self._post(f"{self._space}/vectors/put", {"vectors": dict(batch)})

    def search(self, query: Vectors) -> list[tuple[str, int, float]]:
        """Return the path, position and similarity of the nearest chunks, among the files that we have proved."""
        with _catching_bad_answers():
            hits = self._post(f"{self._index}/search", {"vector": _packed(query), "count": MOST_HITS // 2})["hits"]
            named = ((self.keys.decrypt(base64.b64decode(path)), int(at), float(score)) for path, at, score in hits)
            return [(path, at, score) for path, at, score in named if path]

    def _proofs(self, texts: Sequence[str]) -> list[str]:
        return [_base64(self.keys.chunk_proof(text)) for text in texts]

    def _is_vector(self, data: bytes) -> bool:
        """Return whether bytes from the server could be a unit vector of the right size."""
        if len(data) != 2 * self._dimensions:
            return False
        return bool((np.abs(np.frombuffer(data, "<f2")) <= _LARGEST_COMPONENT).all())

    def _post(self, route: str, body: object) -> Any:
        """Send a request, and return the JSON of its answer."""
        content = json.dumps(body, separators=(",", ":")).encode()
        for waits in range(_MOST_WAITS + 1):
            with _catching_network_errors():
                response = self._http.post(route, content=content)
            self.bytes_sent += len(content)
            self.bytes_received += len(response.content)
            if response.status_code != 429 or not self._patient or waits == _MOST_WAITS:
                break
            with _catching_bad_answers():
                time.sleep(min(_LONGEST_WAIT_SECONDS, int(response.headers.get("retry-after", 1))))
        if response.status_code == 404:
            raise Unreachable("There is no team server at that address. Check DYNCTX_TEAM_URL.")
        if response.status_code != 200:
            with _catching_bad_answers(f"The team server answered {response.status_code}."):
                raise Unreachable(
                    f"The team server answered {response.status_code}: {str(response.json()['detail'])[:300]}"
                )
        with _catching_bad_answers():
            return response.json()


@contextmanager
def _catching_network_errors() -> Iterator[None]:
    """Turn a network error into `Unreachable`."""
    try:
        yield
    except httpx2.HTTPError as error:
        raise Unreachable(f"The team server did not answer: {str(error) or type(error).__name__}.") from error


@contextmanager
def _catching_bad_answers(
    message: str = "That address answers, but not as a dynctx team server does.",
) -> Iterator[None]:
    """Turn an error in reading the server's answer into `Unreachable`."""
    try:
        yield
    except (ValueError, TypeError, LookupError) as error:
        raise Unreachable(message) from error


def _batches(rows: Sequence[_Item]) -> Iterator[tuple[_Item, ...]]:
    return constrained_batches(rows, _BATCH_BYTES, MOST_ITEMS, lambda row: len(repr(row)), strict=False)


def _packed(vector: Vectors) -> str:
    return _base64(vector.astype("<f2").tobytes())


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
