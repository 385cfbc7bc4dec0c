"""The token that `tricore serve` makes by default."""

import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from tests import jobs
from tests.store import servers
from tricore_instrumentation import TricoreError
from tricore_instrumentation.store import open_store
from tricore_instrumentation.store.server import tokens


def test_only_its_user_can_use_a_server_with_default_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(data := tmp_path / "data"))
    (log := tmp_path / "nohup.out").touch()
    log.chmod(0o644)
    command = [sys.executable, "-m", "tricore", "serve", "--port", "0"]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=-1, text=True) as server:
        try:
            servers.until(lambda: "Ctrl-C" in log.read_text() or server.poll() is not None)
            printed, url, token = re.search(r"((http://\S+)/#token=(\w{32,}))", log.read_text()).groups()
            id = open_store(url).add({"n": 1})[0].id
            for method, path in (("GET", "entries"), ("POST", "entries"), ("DELETE", f"entries/{id}")):
                with pytest.raises(HTTPError, match="401"):
                    urlopen(Request(f"{url}/api/{path}", method=method))

            for place in (url, url.replace("127.0.0.1", "localhost"), printed):
                listed = jobs.here("store", "list", "--store", place)
                assert (id in listed.stdout, "TRICORE_STORE" in listed.stderr) == (True, place == printed)
                assert token not in jobs.here("store", "list", "--app", "none", "--store", place).stdout
            holders = [path for path in tmp_path.rglob("*") if path.is_file() and token.encode() in path.read_bytes()]
            assert [path.stat().st_mode & 0o777 for path in holders] == [0o600] * 2
            assert token not in Path(f"/proc/{server.pid}/cmdline").read_text()

            monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "another user"))
            with pytest.raises(TricoreError, match="needs a token"):
                open_store(url).find()
            assert open_store(printed).find().total == 1
            server.terminate()
            errors = server.communicate(timeout=60)[1]
        finally:
            server.kill()
    assert (server.returncode, token in errors, list((data / "tricore/servers").iterdir())) == (0, False, [])


def test_a_file_of_tokens_that_everyone_can_read_is_refused():
    with NamedTemporaryFile("w", dir="/tmp") as file:
        print("write", "w" * 16, file=file, flush=True)
        assert tokens.read_tokens(Path(file.name)) == {"w" * 16: "write"}
        os.fchmod(file.fileno(), 0o644)
        with pytest.raises(TricoreError, match="chmod o="):
            tokens.read_tokens(Path(file.name))
