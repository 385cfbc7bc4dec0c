"""`tricore serve`."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from tricore.cli.commands import AsJson, tool
from tricore.cli.console import inform, warn
from tricore.cli.store_options import Place, opened
from tricore.errors import TricoreError
from tricore_instrumentation import extras


@tool
def serve(
    place: Place = None,
    host: Annotated[str, Option(help="Any address but loopback needs --tokens. 0.0.0.0 is all.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8470,
    tokens: Annotated[
        Path | None, Option(metavar="FILE", help="Lines of `read TOKEN` or `write TOKEN`. A missing file is written.")
    ] = None,
    certificate: Annotated[Path | None, Option(metavar="FILE.pem", help="Serve HTTPS.")] = None,
    key: Annotated[Path | None, Option(metavar="FILE.pem", help="The certificate's key, if its file lacks it.")] = None,
    max_upload: Annotated[int, Option(metavar="MB", min=1, max=256, help="The largest upload.")] = 256,
    as_json: AsJson = False,
) -> None:
    """Serve a store: a portal for browsers, and a REST API. Ctrl-C ends it."""
    from tricore_instrumentation.store import access

    extras.require("serve", "`tricore serve`")
    from tricore_instrumentation.store.server import listening
    from tricore_instrumentation.store.server.app import make_app

    if key and not certificate:
        raise TricoreError("--key needs --certificate.")
    with listening.listen(host, port, tokens is not None) as listener, opened(place, create=True) as store:
        if tokens and not tokens.exists():
            access.make_tokens(tokens)
            inform(f"wrote a token for reading, and one for writing, to {tokens}")
        app = make_app(store, access.read_tokens(tokens) if tokens else None, max_upload * 1_000_000)
        server, url = listening.server(app, certificate, key), listening.address(listener, certificate is not None)
        if not (certificate or access.is_loopback(host)):
            warn("without --certificate, or a proxy that adds HTTPS, tokens cross the network as plain text.")
        words = f"serving {store.place} at {url}\nThe API is described at {url}/docs. Ctrl-C ends it."
        print(json.dumps({"url": url, "store": store.place}) if as_json else words, flush=True)
        with suppress(KeyboardInterrupt):
            server.run([listener])
