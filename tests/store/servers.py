"""Real servers on loopback, which the tests start and end: the portal, and MongoDB."""

import json
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from tricore_instrumentation.store.server import listener as listening
from tricore_instrumentation.store.server.app import make_app


@contextmanager
def serving(store, tokens=None, **options):
    """Yields the address of a portal in a thread of this process."""
    with listening.listen("127.0.0.1", 0, tokens is not None) as listener:
        url, server = listening.address(listener), listening.server(make_app(store, tokens, **options))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def serve_command(place):
    """Yields the process of a `tricore serve`, and its address, which carries its token."""
    command = [sys.executable, "-m", "tricore", "serve", "--store", place, "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield process, json.loads(process.stdout.readline())["login_url"]
        finally:
            process.kill()


def until(condition, seconds=90, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"not so after {seconds} s"
        time.sleep(pause)
    return found


class Mongod:
    def __init__(self, folder, *options):
        if not shutil.which("mongod"):
            pytest.skip("needs mongod on PATH, as from conda-forge's package mongodb")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.address, self._folder, self._options = f"127.0.0.1:{self.port}", folder, options
        folder.mkdir(exist_ok=True)
        self.start()

    def start(self):
        place = ["--dbpath", self._folder, "--bind_ip", "127.0.0.1", "--port", str(self.port), "--nounixsocket"]
        small = ["--wiredTigerCacheSizeGB", "1", "--setParameter", "diagnosticDataCollectionEnabled=false"]
        with (self._folder / "log").open("w") as log:
            self._process = subprocess.Popen(["mongod", *place, *small, *self._options], stdout=log, stderr=log)

    def _is_ready(self):
        log = (self._folder / "log").read_text()
        assert self._process.poll() is None, log[-2000:]
        return "Waiting for connections" in log

    def client(self):
        from pymongo import MongoClient

        until(self._is_ready)
        return MongoClient(self.address, directConnection=True)

    def signal(self, number):
        self._process.send_signal(number)

    def kill(self):
        self._process.kill()
        self._process.wait()


@contextmanager
def mongod(folder):
    """Yields the URL of one server, to which a database's name is to be added."""
    server = Mongod(folder)
    try:
        server.client().close()
        yield f"mongodb://{server.address}"
    finally:
        server.kill()


def primary(members):
    from pymongo.errors import ConnectionFailure

    for member in members:
        with member.client() as client, suppress(ConnectionFailure):
            if client.admin.command("hello")["isWritablePrimary"]:
                return member
    return None


@contextmanager
def replica_set(folder):
    """Yields the URL and the three members."""
    members = []
    try:
        members.extend(Mongod(folder / f"member-{number}", "--replSet", "three") for number in range(3))
        for member in members:
            member.client().close()
        hosts = [{"_id": number, "host": member.address} for number, member in enumerate(members)]
        settings = {"electionTimeoutMillis": 2000, "heartbeatIntervalMillis": 500}
        with members[0].client() as client:
            client.admin.command("replSetInitiate", {"_id": "three", "members": hosts, "settings": settings})
            # A new member has no vote until it has copied the data.
            until(lambda: client.admin.command("replSetGetStatus")["writableVotingMembersCount"] == 3)
        until(lambda: primary(members))
        yield f"mongodb://{','.join(member.address for member in members)}/team?replicaSet=three", members
    finally:
        for member in members:
            member.kill()
