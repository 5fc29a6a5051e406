"""HTTP middleware: Host header validation, and cookie-based client identification."""

import secrets
from contextlib import suppress

from starlette.concurrency import run_in_threadpool
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response

from lshp_app import streamlit_internals
from lshp_app.server.workspace_registry import get_registry
from lshp_core.runtime.errors import InputError

COOKIE_NAME = "lshp_visitor"
TOKEN_PARAMETER = "token"
_COOKIE_MAX_AGE_SECONDS = 400 * 86_400  # the browsers' maximum; renewed on each page load


class AllowedHostsMiddleware(BaseHTTPMiddleware):
    """Enforces `server.allowedHosts` on all requests; Streamlit checks only the WebSocket."""

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        is_health_check = request.url.path.endswith("/_stcore/health")
        if is_health_check or streamlit_internals.is_host_allowed(request.headers.get("host")):
            return await call_next(request)
        return PlainTextResponse(
            "LSHP does not serve this host name. Its owner can allow it with "
            "`lshp app --allow-host NAME`, or in LSHP_ALLOWED_HOSTS.",
            403,
        )


class ClientCookieMiddleware(BaseHTTPMiddleware):
    """Sets a secret cookie per browser, so that an analysis URL alone grants no access.

    A request with the owner's token gets that token as its cookie, and is redirected to the URL
    without the token.
    """

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        cookie = request.cookies.get(COOKIE_NAME)
        token = request.query_params.get(TOKEN_PARAMETER)
        if token and get_registry().store.is_owner(token):
            if cookie and cookie != token:
                with suppress(InputError):  # a read-only disk leaves ownership unchanged
                    await run_in_threadpool(get_registry().assign_to_owner, cookie)
            # A relative URL preserves a reverse proxy's scheme, host and path prefix.
            query = request.url.remove_query_params(TOKEN_PARAMETER).query
            page = request.url.path.rpartition("/")[2]
            redirect = RedirectResponse(f"./{page}?{query}".removesuffix("?"), 303)
            return _set_cookie(request, redirect, token)
        response = await call_next(request)
        if "text/html" in response.headers.get("content-type", ""):
            _set_cookie(request, response, cookie or secrets.token_urlsafe(32))
        return response


def _set_cookie(request: Request, response: Response, value: str) -> Response:
    is_secure = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
    response.set_cookie(
        COOKIE_NAME, value, _COOKIE_MAX_AGE_SECONDS, httponly=True, samesite="lax", secure=is_secure
    )
    response.headers["Cache-Control"] = "no-store"  # or a proxy could serve it to another client
    return response
