"""What is checked before a request's body is parsed: its token and its size."""

import hmac

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sparsekt.server.schema import MAX_BODY

_TOO_LARGE = f"body: over the limit of {MAX_BODY:,} bytes"


class Guard:
    """Every endpoint that uses the model is a POST. `/health` and the API's documentation stay open."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def receive_within_limit() -> Message:  # a chunked body declares no length
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BODY:
                raise HTTPException(413, _TOO_LARGE)
            return message

        refusal = self._refusal(Headers(scope=scope)) if scope.get("method") == "POST" else None
        await (refusal or self.app)(scope, receive_within_limit, send)

    def _refusal(self, headers: Headers) -> JSONResponse | None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self.token and not (
            scheme.lower() == "bearer" and hmac.compare_digest(given.encode("latin-1"), self.token.encode())
        ):
            return JSONResponse({"detail": "Authorization: give the bearer token"}, 401, {"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > MAX_BODY:
            return JSONResponse({"detail": _TOO_LARGE}, 413)
        return None
