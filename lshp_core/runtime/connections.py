"""Database connection URLs, with their credentials hidden from output."""

import os
import re
from urllib.parse import unquote

_ENVIRONMENT_PREFIX = "LSHP_DATABASE_"


class Connection:
    """A database connection. Pass `url` only to the driver, and display `name`."""

    def __init__(self, url: str, name: str | None = None) -> None:
        self.url = url
        self.scheme = url.partition(":")[0].partition("+")[0].lower()
        self.name = name or f"The {self.scheme} database"

    def __repr__(self) -> str:
        return self.name

    def redact_secrets(self, message: str) -> str:
        """Mask the URL and its passwords in `message`.

        Fragments are masked too, since a driver may quote part of a password that it cannot parse.
        """
        passwords = re.findall(r"://[^:/@]*:(.*)@", self.url)
        passwords += re.findall(r"(?i)(?:password|pwd|token|secret|key)=([^&]*)", self.url)
        fragments = {self.url}
        for password in passwords:
            fragments |= {password, unquote(password), *re.split("[@/:?#]", password)}
        for fragment in sorted(filter(None, fragments), key=len, reverse=True):
            message = message.replace(fragment, "***")
        return message


def is_url(source: object) -> bool:
    return isinstance(source, str) and bool(re.match(r"[a-zA-Z][a-zA-Z0-9+]+://", source))


def get_configured_connections() -> list[Connection]:
    """Return the connections in environment variables like LSHP_DATABASE_SHOP=postgresql://…"""
    return [
        Connection(url, variable.removeprefix(_ENVIRONMENT_PREFIX).replace("_", " ").capitalize())
        for variable, url in sorted(os.environ.items())
        if variable.startswith(_ENVIRONMENT_PREFIX)
    ]
