"""The routes. A request is one transaction, and nothing is kept in the process, so any copy can answer any request."""

import base64
from collections.abc import Iterator
from typing import Annotated, Any

import psycopg
from fastapi import APIRouter, Body, Depends, FastAPI, Header, HTTPException, Path, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from psycopg_pool import ConnectionPool
from pydantic import Base64Bytes, Field
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from dynctx.codebase.team import protocol
from dynctx.errors import DynctxError
from dynctx.serve.team.database import Connection, admit
from dynctx.serve.team.indexes import Index
from dynctx.serve.team.spaces import Space

_Proof = Annotated[Base64Bytes, Field(min_length=protocol.PROOF_BYTES, max_length=protocol.PROOF_BYTES)]
_Path = Annotated[Base64Bytes, Field(min_length=17, max_length=protocol.LONGEST_PATH)]
_Node = Annotated[str, Field(pattern=rf"^[0-9a-f]{{0,{protocol.DEPTH}}}$")]
_Leaf = Annotated[str, Field(pattern=rf"^[0-9a-f]{{{protocol.DEPTH}}}$")]
_Clone = Annotated[str, Header(alias="dynctx-clone", pattern=r"^[0-9a-f]{32}$")]
_MANY = Body(embed=True, max_length=protocol.MOST_ITEMS)


def _team(request: Request, authorization: Annotated[str, Header()] = "") -> int:
    """Return the team that the request's token belongs to. Refuse an unknown token, or one over its rate."""
    # On a connection of its own: the count must not hold up the token's other requests.
    with request.app.state.pool.connection() as db:
        admitted = admit(db, authorization.removeprefix("Bearer "))
    if not admitted:
        raise HTTPException(
            401, "The token is unknown or revoked. `dynctx team token` makes one.", {"www-authenticate": "Bearer"}
        )
    team, requests, seconds = admitted
    if requests > (rate := request.app.state.rate):
        raise HTTPException(
            429, f"A token has {rate:,} requests a minute. Wait {seconds} s.", {"retry-after": str(seconds)}
        )
    return team


def _space(
    request: Request,
    team: Annotated[int, Depends(_team)],
    space: Annotated[str, Path(pattern=r"^[0-9a-f]{32}-[1-9][0-9]{0,3}$")],
) -> Iterator[Space]:
    """Yield the team's space that the URL names, inside the request's transaction."""
    with request.app.state.pool.connection() as db:
        yield Space(db, team, space)


# It commits before the answer is sent, so that what is acknowledged is stored.
_Space = Annotated[Space, Depends(_space, scope="function")]
routes = APIRouter(prefix="/v1/spaces/{space}")


@routes.post("/index/open")
def open_index(
    own: _Space, clone: _Clone, simhash: Annotated[Base64Bytes, Body(embed=True, min_length=32, max_length=32)]
) -> dict[str, bool]:
    return {"seeded": Index.open(own, clone, simhash)}


@routes.post("/index/compare")
def compare(own: _Space, clone: _Clone, nodes: Annotated[dict[_Node, _Proof | None], _MANY]) -> dict[str, list[str]]:
    return {"differing": Index(own, clone).compare(nodes)}


@routes.post("/index/leaves")
def put_leaves(own: _Space, clone: _Clone, leaves: Annotated[dict[_Leaf, list[tuple[_Path, _Proof]]], _MANY]) -> None:
    Index(own, clone).put_leaves(leaves)


@routes.post("/index/undescribed")
def undescribed(own: _Space, clone: _Clone) -> dict[str, list[str]]:
    return {"paths": list(map(_base64, Index(own, clone).undescribed()))}


@routes.post("/index/search")
def search(
    own: _Space,
    clone: _Clone,
    vector: Annotated[Base64Bytes, Body()],
    count: Annotated[int, Body(ge=1, le=protocol.MOST_HITS)],
) -> dict[str, list[tuple[str, int, float]]]:
    return {"hits": [(_base64(path), place, score) for path, place, score in Index(own, clone).search(vector, count)]}


@routes.post("/files")
def describe(own: _Space, files: Annotated[dict[_Proof, list[_Proof]], _MANY]) -> None:
    own.describe(files)


@routes.post("/vectors/get")
def get_vectors(own: _Space, proofs: Annotated[list[_Proof], _MANY]) -> dict[str, list[str | None]]:
    return {"vectors": [_base64(vector) if vector else None for vector in own.vectors(proofs)]}


@routes.post("/vectors/lacking")
def lacking(own: _Space, proofs: Annotated[list[_Proof], _MANY]) -> dict[str, list[int]]:
    return {"lacking": own.lacking(proofs)}


@routes.post("/vectors/put")
def put_vectors(own: _Space, vectors: Annotated[dict[_Proof, Base64Bytes], _MANY]) -> None:
    own.put_vectors(vectors)


def create_app(pool: ConnectionPool[Connection], rate: int) -> FastAPI:
    """Build the web app. `rate` is how many requests a token may make in a minute."""
    app = FastAPI(title="dynctx team index", docs_url=None, redoc_url=None)
    app.state.pool = pool
    app.state.rate = rate
    app.include_router(routes)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=protocol.LARGEST_REQUEST)

    @app.get("/health")
    def health() -> dict[str, str]:
        with pool.connection(timeout=2) as db:
            db.execute("SELECT 1")
        return {"status": "ok"}

    @app.exception_handler(DynctxError)
    def refused(_: Request, error: DynctxError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 400)

    @app.exception_handler(RequestValidationError)
    def malformed(_: Request, error: RequestValidationError) -> JSONResponse:
        fault: dict[str, Any] = error.errors()[0]
        return JSONResponse({"detail": f"{'.'.join(map(str, fault['loc']))[:100]!a}: {fault['msg']}"}, 422)

    @app.exception_handler(psycopg.OperationalError)
    def unavailable(_: Request, error: psycopg.OperationalError) -> JSONResponse:
        return JSONResponse({"detail": "The database is down or busy. Try again later."}, 503)

    return app


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
