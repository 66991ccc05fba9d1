"""Recognises a request for an OAuth access token, and answers it (RFC 6749, 4 and 5.1)."""

import re
from functools import lru_cache
from typing import Any

from ackcheck.adapters.provider.bodies import body_of, field_of, path_of, query_of
from ackcheck.adapters.proxy.http import Request

# `grant_type` alone is not enough: a business may have grants of its own.
_GRANT = re.compile(r"\w+_credentials?|password|refresh_token|authorization_code|(urn|https?):\S+")
_ENDPOINT = re.compile(
    r".*/(oauth2?|oidc|(openid-)?connect|auth)/(.+/)?(access[_-]?)?token(\.json)?/?", re.IGNORECASE
)


def asks_for_token(request: Request) -> bool:
    if request.method not in ("POST", "GET"):
        return False
    kind = request.header("content-type") or ""
    return _asks(request.method, request.target, kind, request.body)


@lru_cache(maxsize=1)
def _asks(method: str, target: str, kind: str, body: bytes) -> bool:
    """Each call is asked about several times, and an upload is slow to parse."""
    request = Request(method, target, [(b"content-type", kind.encode("latin-1"))], body)
    return bool(_GRANT.fullmatch(_field(request, "grant_type")) or _is_endpoint(request))


def token_for(request: Request) -> dict[str, Any]:
    token = {"access_token": "ackcheck-access", "token_type": "Bearer", "expires_in": 3600}
    if _field(request, "grant_type") in ("password", "refresh_token", "authorization_code"):
        token["refresh_token"] = "ackcheck-refresh"
    return token | ({"scope": scope} if (scope := _field(request, "scope")) else {})


def _is_endpoint(request: Request) -> bool:
    return request.method == "POST" and bool(_ENDPOINT.fullmatch(path_of(request)))


def _field(request: Request, name: str) -> str:
    body = body_of(request)
    camel = re.sub(r"_(.)", lambda found: found[1].upper(), name)
    return str(field_of(body, name) or field_of(body, camel) or query_of(request).get(name, ""))
