"""One clone's index: its files, which of them it has proved, and the Merkle tree over them."""

from collections.abc import Collection, Mapping, Sequence

from dynctx.codebase.team.protocol import DEPTH, DIGITS, leaf_hash, leaf_of, parents, seal
from dynctx.errors import DynctxError
from dynctx.serve.team.database import hashed
from dynctx.serve.team.spaces import Space

MOST_FILES = 200_000
_FARTHEST_SEED = 96
"""In how many of its 256 bits an index's simhash may differ from that of the index which seeds it.

Unrelated trees differ in 128, give or take 8. Those that share 92% of their files differ in about 33.
"""


class Index:
    """One clone's index. It is locked until the transaction ends, so its tree always agrees with its files."""

    def __init__(self, space: Space, clone: str) -> None:
        self._space = space
        self._db = space.db
        statement = "SELECT id FROM indexes WHERE space = %s AND clone = %s FOR UPDATE"
        if not (row := self._db.execute(statement, [space.id, hashed(clone)]).fetchone()):
            raise DynctxError("This clone has no index. A sync opens one.")
        self._id: int = row[0]

    @classmethod
    def open(cls, space: Space, clone: str, simhash: bytes) -> bool:
        """Create or refresh a clone's index, and return whether it was seeded from a similar one.

        Seeding copies paths and hashes, and never proofs.
        """
        db = space.db
        bits = f"{int.from_bytes(simhash):0256b}"
        statement = """
            INSERT INTO indexes (space, clone, simhash) VALUES (%s, %s, %s::bit(256))
            ON CONFLICT (space, clone) DO UPDATE SET simhash = excluded.simhash, used = now() RETURNING id
        """
        (own,) = db.execute(statement, [space.id, hashed(clone), bits]).fetchall()[0]
        if db.execute("SELECT FROM nodes WHERE index = %s AND name = ''", [own]).rowcount:
            return False
        # One statement, so that the entries and the nodes are of one moment.
        statement = """
            WITH nearest AS (
                SELECT id FROM indexes, LATERAL (SELECT bit_count(simhash # %(bits)s::bit(256)) AS distance) d
                WHERE space = %(space)s AND distance <= %(far)s
                    AND EXISTS (SELECT FROM nodes WHERE index = id AND name = '')
                ORDER BY distance, used DESC LIMIT 1
            ), copied AS (
                INSERT INTO entries SELECT %(own)s, leaf, file, path, false FROM entries
                WHERE index = (SELECT id FROM nearest)
            )
            INSERT INTO nodes SELECT %(own)s, name, hash FROM nodes WHERE index = (SELECT id FROM nearest)
        """
        return db.execute(statement, {"bits": bits, "space": space.id, "far": _FARTHEST_SEED, "own": own}).rowcount > 0

    def compare(self, nodes: Mapping[str, bytes | None]) -> list[str]:
        """Compare the client's node hashes with ours, and return the names of the nodes that differ.

        A node's hash is made from the seals of all the files under it, so one that matches proves them. The files under
        a node that is given as None are deleted.
        """
        ours = self._nodes(nodes)
        same = [name for name, own in ours.items() if own == nodes[name]]
        statement = "UPDATE entries SET proved = true WHERE index = %s AND leaf = ANY(%s) AND NOT proved"
        self._db.execute(statement, [self._id, _with_all_below(same)])
        if gone := [name for name in ours if nodes[name] is None]:
            self._db.execute(
                "DELETE FROM entries WHERE index = %s AND leaf = ANY(%s)", [self._id, _with_all_below(gone)]
            )
            self._replace_nodes(_with_all_below(gone), {})
            self._rehash(gone)
        return [name for name, own in nodes.items() if own and own != ours.get(name)]

    def put_leaves(self, leaves: Mapping[str, Sequence[tuple[bytes, bytes]]]) -> None:
        """Replace the files of each leaf with the given paths and proofs, and update the tree."""
        files = {name: {seal(proof): path for path, proof in own} for name, own in leaves.items()}
        if any(leaf_of(path) != name for name, own in files.items() for path in own.values()):
            raise DynctxError("A file is in the wrong leaf.")
        self._db.execute("DELETE FROM entries WHERE index = %s AND leaf = ANY(%s)", [self._id, list(files)])
        with self._db.cursor().copy("COPY entries FROM STDIN") as copy:
            for name, own in files.items():
                for file, path in own.items():
                    copy.write_row((self._id, name, file, path, True))
        (count,) = self._db.execute("SELECT count(*) FROM entries WHERE index = %s", [self._id]).fetchall()[0]
        if count > MOST_FILES:
            raise DynctxError(f"An index has at most {MOST_FILES:,} files.")
        self._replace_nodes(files, {name: leaf_hash(own) for name, own in files.items() if own})
        self._rehash(files)

    def undescribed(self) -> list[bytes]:
        """Return the encrypted paths of the proved files whose chunks are not yet known."""
        statement = """
            SELECT path FROM entries e
            LEFT JOIN LATERAL (SELECT file FROM files WHERE space = %s AND file = e.file LIMIT 1) f ON true
            WHERE index = %s AND proved AND f.file IS NULL
        """
        return [path for (path,) in self._db.execute(statement, [self._space.id, self._id])]

    def search(self, vector: bytes, count: int) -> list[tuple[bytes, int, float]]:
        """Return the best chunks of proved files, each as its encrypted path, its place in the file and its score.

        This is an exact scan: an approximate index over the whole team would lose hits to the filter on proofs.
        """
        statement = """
            SELECT e.path, c.place - 1, -(v.embedding <#> %(query)b) AS score
            FROM entries e
            CROSS JOIN LATERAL (SELECT chunks FROM files WHERE space = %(space)s AND file = e.file LIMIT 1) f
            CROSS JOIN unnest(f.chunks) WITH ORDINALITY AS c(chunk, place)
            CROSS JOIN LATERAL (SELECT embedding FROM vectors WHERE space = %(space)s AND chunk = c.chunk LIMIT 1) v
            WHERE e.index = %(index)s AND e.proved ORDER BY score DESC LIMIT %(count)s
        """
        given = {"query": self._space.vector(vector), "space": self._space.id, "index": self._id, "count": count}
        return [(path, place, score) for path, place, score in self._db.execute(statement, given)]

    def _nodes(self, names: Collection[str]) -> dict[str, bytes]:
        """Return the hash of each of these nodes that exists."""
        rows = self._db.execute(
            "SELECT name, hash FROM nodes WHERE index = %s AND name = ANY(%s)", [self._id, [*names]]
        )
        return {row[0]: row[1] for row in rows}

    def _replace_nodes(self, names: Collection[str], hashes: Mapping[str, bytes]) -> None:
        self._db.execute("DELETE FROM nodes WHERE index = %s AND name = ANY(%s)", [self._id, [*names]])
        statement = "INSERT INTO nodes SELECT %s, * FROM unnest(%s::text[], %s::bytea[])"
        self._db.execute(statement, [self._id, [*hashes], [*hashes.values()]])

    def _rehash(self, changed: Collection[str]) -> None:
        """Recompute every node above the changed ones, from the bottom up."""
        for depth in reversed(range(DEPTH)):
            above = {name[:depth] for name in changed if len(name) > depth}
            children = [name + digit for name in above for digit in DIGITS]
            self._replace_nodes(above, parents(self._nodes(children)))


def _with_all_below(names: Collection[str]) -> list[str]:
    """Return these node names, and those of all nodes below them."""
    for _ in range(DEPTH):
        names = {*names, *(name + digit for name in names if len(name) < DEPTH for digit in DIGITS)}
    return list(names)
