"""A team's vectors and files under one key, embedder and chunker. Everything is asked for by a proof."""

from collections.abc import Mapping, Sequence

import numpy as np
from pgvector import HalfVector

from dynctx.codebase.team.protocol import seal
from dynctx.errors import DynctxError
from dynctx.serve.team.database import Connection

# A first sync fills tables faster than PostgreSQL counts them, and a plan made for "about one row" takes minutes.
# So nothing is left to statistics: every row is reached by its key, and a join is a LATERAL lookup with a LIMIT.
_BY_KEY = "SET LOCAL enable_seqscan = off; SET LOCAL jit = off"


class Space:
    """The vectors and files that a team's clones share. It is created on first use.

    Its `name` ends in the vectors' length.
    """

    def __init__(self, db: Connection, team: int, name: str) -> None:
        self.db = db
        self._dimensions = int(name.rpartition("-")[2])
        db.execute(_BY_KEY)
        find = "SELECT id FROM spaces WHERE team = %s AND name = %s"
        if not (rows := db.execute(find, [team, name]).fetchall()):
            db.execute("INSERT INTO spaces (team, name) VALUES (%s, %s) ON CONFLICT DO NOTHING", [team, name])
            rows = db.execute(find, [team, name]).fetchall()
        self.id: int = rows[0][0]

    def vector(self, data: bytes) -> HalfVector:
        """Decode a vector, or raise if it has the wrong length or a value that is not finite."""
        if len(data) != 2 * self._dimensions or not np.isfinite(values := np.frombuffer(data, "<f2")).all():
            raise DynctxError(f"A vector here is {self._dimensions} finite 16-bit floats.")
        return HalfVector(values)

    def vectors(self, proofs: Sequence[bytes]) -> list[bytes | None]:
        """Return the vector for each proof, or None where there is none."""
        seals = list(map(seal, proofs))
        statement = "SELECT chunk, embedding FROM vectors WHERE space = %s AND chunk = ANY(%s)"
        rows = self.db.execute(statement, [self.id, seals], binary=True)
        found = {chunk: vector.to_numpy().astype("<f2").tobytes() for chunk, vector in rows}
        return [found.get(each) for each in seals]

    def lacking(self, proofs: Sequence[bytes]) -> list[int]:
        """Return the positions in `proofs` of those that have no vector."""
        seals = list(map(seal, proofs))
        rows = self.db.execute("SELECT chunk FROM vectors WHERE space = %s AND chunk = ANY(%s)", [self.id, seals])
        held = {chunk for (chunk,) in rows}
        return [place for place, each in enumerate(seals) if each not in held]

    def put_vectors(self, vectors: Mapping[bytes, bytes]) -> None:
        """Store vectors by their proofs. One that is already stored stays.

        They are inserted in sorted order, so that two uploads can't deadlock.
        """
        rows = sorted((seal(proof), data) for proof, data in vectors.items())
        statement = """
            INSERT INTO vectors (space, chunk, embedding)
            SELECT %s, * FROM unnest(%b::bytea[], %b::halfvec[]) ON CONFLICT DO NOTHING
        """
        self.db.execute(statement, [self.id, [chunk for chunk, _ in rows], [self.vector(data) for _, data in rows]])

    def describe(self, files: Mapping[bytes, Sequence[bytes]]) -> None:
        """Record which chunks each file consists of. Both are given by their proofs."""
        rows = sorted((self.id, seal(proof), list(map(seal, chunks))) for proof, chunks in files.items())
        self.db.cursor().executemany("INSERT INTO files VALUES (%s, %s, %s::bytea[]) ON CONFLICT DO NOTHING", rows)
