"""`tricore serve`."""

import os
import signal
import stat
import sys
from contextlib import ExitStack, suppress
from io import UnsupportedOperation
from pathlib import Path
from typing import Annotated

from typer import Option

from tricore.cli.console import inform, print_json, warn
from tricore.cli.decorators import AsJson, tool
from tricore.commands.store_options import Place, opened
from tricore.errors import TricoreError
from tricore_instrumentation import extras


def _make_output_private() -> None:
    """The token is about to be printed. Standard output may be a log, as under nohup or a batch system."""
    try:
        mode = os.fstat(sys.stdout.fileno()).st_mode
        if stat.S_ISREG(mode) and mode & (stat.S_IRGRP | stat.S_IROTH):
            os.fchmod(sys.stdout.fileno(), mode & stat.S_IRWXU)
            inform("the file that takes this output gets the token, so now only you can read it")
    except UnsupportedOperation:  # It is no file at all.
        return
    except OSError:
        raise TricoreError("Others can read the file that would get the token. Use --tokens FILE.") from None


@tool
def serve(
    place: Place = None,
    host: Annotated[str, Option(help="Any address but loopback needs --tokens. 0.0.0.0 is all.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8470,
    tokens: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Lasting tokens: lines of `read TOKEN` or `write TOKEN`. It is written if missing."
        ),
    ] = None,
    no_token: Annotated[
        bool, Option("--no-token", help="Let every user of this machine read, change and delete the entries.")
    ] = False,
    certificate: Annotated[Path | None, Option(metavar="FILE.pem", help="Serve HTTPS.")] = None,
    key: Annotated[Path | None, Option(metavar="FILE.pem", help="The certificate's key, if its file lacks it.")] = None,
    max_upload: Annotated[int, Option(metavar="MB", min=1, max=256, help="The largest upload.")] = 256,
    as_json: AsJson = False,
) -> None:
    """Serve a store: a portal for browsers, and a REST API. The address that it prints carries a new token."""
    from tricore_instrumentation.store import home
    from tricore_instrumentation.store.server import tokens as access

    extras.require("serve", "`tricore serve`")
    from tricore_instrumentation.store.server import listener as listening
    from tricore_instrumentation.store.server.app import make_app

    if key and not certificate:
        raise TricoreError("--key needs --certificate.")
    if tokens and no_token:
        raise TricoreError("Give --tokens or --no-token, and not both.")
    with ExitStack() as stack:
        listener = stack.enter_context(listening.listen(host, port, tokens is not None))
        store = stack.enter_context(opened(place, create=True))
        url = listening.address(listener, certificate is not None)
        token, rights = None, None
        if tokens:
            if not tokens.exists():
                access.make_tokens(tokens)
                inform(f"wrote a token for reading, and one for writing, to {tokens}")
            rights = access.read_tokens(tokens)
        elif not no_token:
            _make_output_private()
            token = access.new_token()
            rights = {token: "write"}
            stack.enter_context(home.leaving_token(url, token))
        server = listening.server(make_app(store, rights, max_upload * 1_000_000), certificate, key)
        if not (certificate or access.is_loopback(host)):
            warn("without --certificate, or a proxy that adds HTTPS, tokens cross the network as plain text.")
        login_url = f"{url}/#token={token}" if token else url
        if as_json:
            print_json({"url": url, "store": store.place, "token": token, "login_url": login_url})
        else:
            print(f"serving {store.place} at {login_url}")
            if token:
                print(f"Whoever has that address may change the store. Your own commands need only --store {url}")
            print(f"The API is described at {url}/docs. Ctrl-C ends it.")
        sys.stdout.flush()
        # The server stops at SIGTERM, and then raises it again. As an exception, it lets the token's file be removed.
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        with suppress(KeyboardInterrupt):
            server.run([listener])
