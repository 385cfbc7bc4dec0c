"""Open the listening socket, and configure uvicorn."""

import socket
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from tricore_instrumentation.errors import TricoreError, explaining_os_errors
from tricore_instrumentation.store.server.tokens import is_loopback

#: An upload's labels are in its URL, and notes may be long.
_MAX_HEADER_BYTES = 1_000_000


def listen(host: str, port: int, has_token_file: bool) -> socket.socket:
    if not (has_token_file or is_loopback(host)):
        raise TricoreError(
            f"On {host or 'every address'} others can reach the store, so it needs tokens to hand out. "
            "Add --tokens FILE, which is written if it does not exist."
        )
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise TricoreError(f"Cannot listen on {host}, port {port}: {reason}. Give another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Without it, each response waits 40 ms.
    return listener


def address(listener: socket.socket, is_secure: bool = False) -> str:
    host, port = listener.getsockname()[:2]
    host = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http{'s' * is_secure}://{host}:{port}"


def server(app: FastAPI, certificate: Path | None = None, key: Path | None = None) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http="h11",
        ws="none",
        lifespan="off",
        log_level="warning",
        server_header=False,
        h11_max_incomplete_event_size=_MAX_HEADER_BYTES,
        timeout_graceful_shutdown=10,
        ssl_certfile=certificate,
        ssl_keyfile=key,
    )
    with explaining_os_errors(f"Cannot use the certificate {certificate} and its key"):
        config.load()
    return uvicorn.Server(config)
