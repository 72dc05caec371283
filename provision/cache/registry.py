"""Requests to one repository of an image registry.

The libraries for this protocol cannot resume a layer, and what is left of it is one token.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPResponse
from typing import Self
from urllib.error import HTTPError
from urllib.parse import urlencode

from provision.cache.images import MANIFEST_TYPES, ImageError
from provision.model.documents import dig

_NAME = re.compile(r"(?P<registry>[\w.:-]+)/(?P<path>\w[\w./-]*)(:(?P<tag>[\w.-]+))?(@(?P<digest>[\w:]+))?", re.ASCII)
_MOST_TOKEN = 2**20


@dataclass
class ImageRepository:
    base: str
    query: str
    tag: str | None
    digest: str | None
    open_url: Callable[..., HTTPResponse]
    _token: str | None = None

    @classmethod
    def of(cls, image: str, mirrors: Mapping[str, str], open_url: Callable[..., HTTPResponse]) -> Self:
        """`image` has its registry's name. A mirror is asked as containerd would ask it."""
        if not (parts := _NAME.fullmatch(image)):
            raise ImageError("is not the name of an image")
        registry = parts["registry"]
        upstream = f"https://{'registry-1.docker.io' if registry == 'docker.io' else registry}"
        site = mirrors.get(registry, upstream).rstrip("/")
        base = f"{site}{'' if '/v2/' in f'{site}/' else '/v2'}/{parts['path']}"
        return cls(base, f"?ns={registry}" if registry in mirrors else "", parts["tag"], parts["digest"], open_url)

    def url(self, kind: str, reference: str) -> str:
        return f"{self.base}/{kind}/{reference}{self.query}"

    def open(self, url: str, headers: Mapping[str, str] | None = None, method: str = "GET") -> HTTPResponse:
        headers = {"Accept": ", ".join((*MANIFEST_TYPES, "*/*")), **(headers or {})}
        try:
            return self.open_url(url, headers, method=method, token=self._token)
        except HTTPError as error:
            scheme, _, challenge = error.headers.get("WWW-Authenticate", "").partition(" ")
            if error.code != HTTPStatus.UNAUTHORIZED or scheme.lower() != "bearer":
                raise
            token = self._token = self._anonymous_token(dict(re.findall(r'(\w+)="([^"]*)"', challenge)))
            return self.open_url(error.url, headers, method=method, token=token)  # A redirect may have led there.

    def _anonymous_token(self, challenge: dict[str, str]) -> str:
        realm = challenge.get("realm", "")
        asked = urlencode([(key, value) for key, value in challenge.items() if key in ("service", "scope")])
        with self.open_url(f"{realm}{'&' if '?' in realm else '?'}{asked}") as response:
            answer = json.loads(response.read(_MOST_TOKEN))
        return str(dig(answer, "token") or dig(answer, "access_token"))
