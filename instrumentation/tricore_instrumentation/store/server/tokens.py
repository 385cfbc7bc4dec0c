"""The tokens that give access to a server, and the other definitions that the server and its client share."""

import hmac
import os
import re
import secrets
import stat
from collections.abc import Mapping
from functools import partial
from ipaddress import ip_address
from pathlib import Path

import webencodings

from tricore_instrumentation.errors import TricoreError, explaining_os_errors

#: Maps each token to its right, "read" or "write". The right to write includes reading.
Tokens = Mapping[str, str]
#: Every response of the server has this header, with the version of its API.
API_HEADER, API_VERSION = "Tricore-Api", 1


def is_loopback(host: str) -> bool:
    """Judge by the spelling alone, because the owner of a host name can make it resolve to any address."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def right_of(given: str, tokens: Tokens) -> str | None:
    matches = [right for token, right in tokens.items() if hmac.compare_digest(token.encode(), given.encode())]
    return matches[0] if matches else None


def new_token() -> str:
    return secrets.token_hex(24)


def make_tokens(path: Path) -> None:
    """Write a token for reading and one for writing to a new file, which only its owner can read."""
    private = partial(os.open, mode=0o600)
    with explaining_os_errors(f"Cannot write {path}"), open(path, "x", opener=private) as file:
        file.writelines(f"{right} {new_token()}\n" for right in ("read", "write"))


def _is_public(path: Path) -> bool:
    path = path.resolve()
    is_reachable = all(folder.stat().st_mode & stat.S_IXOTH for folder in path.parents)
    return is_reachable and bool(path.stat().st_mode & stat.S_IROTH)


def read_tokens(path: Path) -> Tokens:
    with explaining_os_errors(f"Cannot read {path}"):
        text, _ = webencodings.decode(path.read_bytes(), "utf-8")
    tokens: dict[str, str] = {}
    for number, line in enumerate(text.splitlines(), 1):
        if not line.partition("#")[0].strip():
            continue
        if not (found := re.fullmatch(r"\s*(read|write)\s+([\w.~+/=-]{16,})\s*(\s#.*)?", line, re.ASCII)):
            raise TricoreError(
                f"{path}:{number}: a line must be `read` or `write`, and a token of 16 or more letters and digits."
            )
        if tokens.setdefault(found[2], found[1]) != found[1]:
            raise TricoreError(f"{path}:{number}: the same token is given for reading and for writing.")
    if not tokens:
        raise TricoreError(f"{path} holds no token. Delete it, and `tricore serve` writes a new one.")
    if _is_public(path):
        raise TricoreError(f"Every user of this machine can read the tokens in {path}. Run `chmod o= {path}`.")
    return tokens
