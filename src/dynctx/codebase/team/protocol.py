"""What client and server agree on: the limits, and the Merkle tree that they compare.

A file lies in the leaf named by the first hex digits of its encrypted path. So the tree is balanced whatever the
folders are like, and shows nothing of them.

A *proof* is a keyed hash of content, which only a holder of both the key and the content can make. The server stores
its `seal`, and answers only yes or no about a seal or a node's hash.
"""

import hashlib
from collections.abc import Iterable, Mapping

PROOF_BYTES = 16
DEPTH = 3
DIGITS = "0123456789abcdef"
LARGEST_REQUEST = 8_000_000
MOST_ITEMS = 20_000
MOST_HITS = 2000
LONGEST_PATH = 8192


def seal(proof: bytes) -> bytes:
    """Return the hash of a proof that the server stores. The proof can't be recovered from it."""
    return hashlib.sha256(b"seal" + proof).digest()[:PROOF_BYTES]


def leaf_of(encrypted_path: bytes) -> str:
    """Return the name of the leaf that holds a file."""
    return encrypted_path.hex()[:DEPTH]


def leaf_hash(seals: Iterable[bytes]) -> bytes:
    """Return a leaf's hash, from its files' seals in any order."""
    return hashlib.sha256(b"leaf" + b"".join(sorted(seals))).digest()[:PROOF_BYTES]


def parents(nodes: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return the hashes one level up. A node with nothing under it does not exist."""
    joined: dict[str, bytes] = {}
    for name, node_hash in sorted(nodes.items()):
        joined[name[:-1]] = joined.get(name[:-1], b"node") + name[-1].encode() + node_hash
    return {name: hashlib.sha256(data).digest()[:PROOF_BYTES] for name, data in joined.items()}


def whole_tree(leaves: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return the hash of every node by its name. The root's name is empty."""
    nodes = dict(leaves)
    level = leaves
    for _ in range(DEPTH):
        level = parents(level)
        nodes |= level
    return nodes
