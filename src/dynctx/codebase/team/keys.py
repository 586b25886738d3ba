"""Everything that is derived from the team key, by HKDF, HMAC-SHA256 and AES-SIV. The key never leaves the client."""

import os
from collections.abc import Sequence

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes, hmac
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from dynctx.codebase.team.protocol import PROOF_BYTES

_PATH_BLOCK = 32
_MAC_KEY_BYTES = 32
_CIPHER_KEY_BYTES = 64


class Keys:
    """Makes proofs and encrypts paths with the team key.

    `space` names the embedder and the chunker, so that nothing made under one matches anything under another.
    """

    def __init__(self, team_key: str, space: str) -> None:
        info = f"dynctx team 1\0{space}".encode()
        derivation = HKDF(hashes.SHA256(), _MAC_KEY_BYTES + _CIPHER_KEY_BYTES, salt=None, info=info)
        material = derivation.derive(team_key.encode(errors="replace"))
        self._mac = hmac.HMAC(material[:_MAC_KEY_BYTES], hashes.SHA256())
        self._cipher = AESSIV(material[_MAC_KEY_BYTES:])

    def name(self, purpose: str, text: str = "") -> str:
        """Return an opaque name for `text`, which only holders of the key can make."""
        return self._hash(purpose, os.fsencode(text))[:PROOF_BYTES].hex()

    def chunk_proof(self, text: str) -> bytes:
        return self._hash("chunk", text.encode())[:PROOF_BYTES]

    def file_proof(self, path: str, digest: bytes) -> bytes:
        return self._hash("file", digest + os.fsencode(path))[:PROOF_BYTES]

    def simhash(self, proofs: Sequence[bytes]) -> bytes:
        """Return 256 bits, each the majority vote of the files. Trees that share most files differ in few bits."""
        votes = np.frombuffer(b"".join(self._hash("vote", proof) for proof in proofs), np.uint8).reshape(-1, 32)
        return np.packbits(np.unpackbits(votes, axis=1).sum(axis=0, dtype=np.int64) * 2 > len(proofs)).tobytes()

    def encrypt(self, path: str) -> bytes:
        """Encrypt a path, always to the same bytes so that trees can be compared. Padding hides its exact length."""
        data = os.fsencode(path)
        return self._cipher.encrypt(data + bytes(-len(data) % _PATH_BLOCK), None)

    def decrypt(self, data: bytes) -> str | None:
        """Return the path, or None if `data` was not encrypted with this key."""
        try:
            return os.fsdecode(self._cipher.decrypt(data, None).rstrip(b"\0"))
        except (InvalidTag, ValueError):
            return None

    def _hash(self, purpose: str, data: bytes) -> bytes:
        mac = self._mac.copy()
        mac.update(purpose.encode() + b"\0" + data)
        return mac.finalize()
