"""All that is made from the team key, which never leaves the client: HKDF, HMAC-SHA256 and AES-SIV."""

import os
from collections.abc import Sequence

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes, hmac
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from dynctx.codebase.team.protocol import PROOF_BYTES

_PATH_BLOCK = 32


class Keys:
    """`space` names the embedder and the chunker, so that nothing made under one matches anything under another."""

    def __init__(self, team_key: str, space: str) -> None:
        info = f"dynctx team 1\0{space}".encode()
        material = HKDF(hashes.SHA256(), 96, salt=None, info=info).derive(team_key.encode(errors="replace"))
        self._mac, self._cipher = hmac.HMAC(material[:32], hashes.SHA256()), AESSIV(material[32:])

    def name(self, purpose: str, text: str = "") -> str:
        return self._hash(purpose, os.fsencode(text))[:PROOF_BYTES].hex()

    def chunk_proof(self, text: str) -> bytes:
        return self._hash("chunk", text.encode())[:PROOF_BYTES]

    def file_proof(self, path: str, digest: bytes) -> bytes:
        return self._hash("file", digest + os.fsencode(path))[:PROOF_BYTES]

    def simhash(self, proofs: Sequence[bytes]) -> bytes:
        """Each of 256 bits is the files' majority, so trees that share most files differ in few bits."""
        votes = np.frombuffer(b"".join(self._hash("vote", proof) for proof in proofs), np.uint8).reshape(-1, 32)
        return np.packbits(np.unpackbits(votes, axis=1).sum(axis=0, dtype=np.int64) * 2 > len(proofs)).tobytes()

    def encrypt(self, path: str) -> bytes:
        """Always alike, as the trees must be comparable. It is padded, to hide the exact length."""
        data = os.fsencode(path)
        return self._cipher.encrypt(data + bytes(-len(data) % _PATH_BLOCK), None)

    def decrypt(self, data: bytes) -> str | None:
        try:
            return os.fsdecode(self._cipher.decrypt(data, None).rstrip(b"\0"))
        except (InvalidTag, ValueError):
            return None

    def _hash(self, purpose: str, data: bytes) -> bytes:
        mac = self._mac.copy()
        mac.update(purpose.encode() + b"\0" + data)
        return mac.finalize()
