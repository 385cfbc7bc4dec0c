"""The profiler's part inside a recorded Python program. It imports no NumPy until a kernel is compiled.

It makes imports and Numba's compiling into set-up. In the run that is sampled, it also tells the sampler which
site the program is in, and whether tricore's own Python is at work; and it has the kernels counted.
"""

import atexit
import ctypes
import json
import os
import signal
import sys
import time
from pathlib import Path
from types import FrameType
from typing import Any

from wrapt import register_post_import_hook, wrap_function_wrapper

from tricore_instrumentation.record import machine_code, notices, sites

#: It holds, as JSON, a folder to report in, the region that is wanted or null, and whether this run is sampled.
SETTING = "TRICORE_PROFILE"
#: The sampler's question. A program that has no handler for it ignores it.
QUESTION = signal.SIGURG
#: The words that the sampler writes and reads: the number of its question, the latest answer, the address of the main
#: thread's pointer to its site, and how many sites there are. Then comes each site's address, or 0 outside the scope.
ASKED, ANSWER, POINTER, COUNT, SITES = range(5)
#: Seconds to wait for the sampler, which on another node never comes.
_TIMEOUT = 0.25
#: These only call the program, which may itself be an installed package.
_CALLERS = (
    *("tricore.commands.run", "tricore.cli.decorators", "tricore.commands.main"),
    "tricore_instrumentation.record.annotations",
)


def _as_setup(module: Any, function: str, name: str) -> None:
    def within(wrapped: Any, _: object, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if (site := sites.current()).kind == "setup":
            return wrapped(*arguments, **named)
        with site.child("setup", name):
            return wrapped(*arguments, **named)

    wrap_function_wrapper(module, function, within)


def _is_library(module: str, file: str) -> bool:
    """Code with no file is one that a library has made, such as a named tuple's constructor."""
    return file.startswith("<") or "-packages" in file or module.partition(".")[0] in sys.stdlib_module_names


def _is_ours(frame: FrameType | None) -> bool:
    """Whether tricore is at work, perhaps by way of a library, and not a function of the user's that it has called."""
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(("tricore.", "tricore_apps.", "tricore_instrumentation.")):
            if not module.startswith(_CALLERS):
                return True
        elif not _is_library(module, frame.f_code.co_filename):
            break
        frame = frame.f_back
    return False


class _Agent:
    def __init__(self, folder: Path, scope: str | None) -> None:
        self._process, self._scope, self._has_begun = os.getpid(), scope, False
        self._place = folder / f"{self._process}-{os.urandom(4).hex()}"
        self._words = (ctypes.c_uint64 * (SITES + 2 * sites.MOST_SITES))()
        self._answers: dict[int, bool] = {}
        self._routines: dict[tuple[int, str], tuple[Any, object]] = {}
        signal.signal(QUESTION, self._answer)
        signal.siginterrupt(QUESTION, False)
        machine_code.counted = self._counted
        atexit.register(self._report)

        self._words[POINTER] = sites.here.thread.address + vars(sites.Thread)["site"].offset
        wrap_function_wrapper(sites.Site, "adopt", self._adopt)
        self._publish()

    def _answer(self, _: int, frame: FrameType | None) -> None:
        self._words[ANSWER] = self._answers[self._words[ASKED]] = _is_ours(frame)

    def _adopt(self, adopt: Any, _: object, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        site = adopt(*arguments, **named)
        self._publish()
        return site

    def _publish(self) -> None:
        for site in sites.everywhere[self._words[COUNT] : 2 * sites.MOST_SITES]:
            path = list(site.ancestry())
            is_in = all(s.kind != "setup" for s in path) and self._scope in (None, *(s.name for s in path))
            self._words[SITES + site.number], self._words[COUNT] = id(site) * is_in, site.number + 1
            if is_in and not self._has_begun:
                self._announce()

    def _announce(self) -> None:
        """The scope may be short, so the sampler should be there from its start."""
        self._has_begun, deadline = True, time.monotonic() + _TIMEOUT
        (marker := self._place.with_suffix(f".at-{ctypes.addressof(self._words)}")).touch()
        while marker.exists() and time.monotonic() < deadline:
            time.sleep(0.0005)

    def _counted(self, address: int, name: str, library: object) -> int:
        """The library is kept, so that its address cannot come to mean another routine."""
        if (address, name) not in self._routines:
            with sites.current().child("setup", "counters"):
                from tricore_instrumentation.profile.x86.counted_kernels import CountedRoutine, Uncountable

                try:
                    routine = CountedRoutine(address, len(self._routines))
                except (Uncountable, OSError):  # It is then sampled, like any other code.
                    routine = None
                self._routines[address, name] = routine, library
        routine = self._routines[address, name][0]
        return routine.address if routine else address

    def _report(self) -> None:
        if os.getpid() == self._process:
            modules = [module for module in list(sys.modules.values()) if hasattr(module, "__dict__")]
            report = {
                "sites": sites.totals(settle=False).sites,
                "kernels": [(name, copy and copy.mix().tolist()) for (_, name), (copy, _) in self._routines.items()],
                "answers": list(self._answers.items()),
                "files": [str(vars(module).get("__file__")) for module in modules],
            }
            self._place.with_suffix(".json").write_text(json.dumps(report))


def _leave_warnings(folder: Path) -> None:
    if given := notices.given():
        (folder / f"{os.urandom(8).hex()}.warnings").write_text(json.dumps(given))


def warnings(folder: Path) -> list[str]:
    """Those that the processes of the undisturbed run gave."""
    return sorted({message for file in folder.glob("*.warnings") for message in json.loads(file.read_text())})


def start() -> None:
    folder, scope, is_sampled = json.loads(os.environ.pop(SETTING))
    _as_setup(sys.modules["_frozen_importlib"], "_find_and_load", "imports")
    register_post_import_hook(lambda module: _as_setup(module, "Dispatcher.compile", "Numba"), "numba.core.dispatcher")
    if is_sampled:
        _Agent(Path(folder), scope)
    else:
        atexit.register(_leave_warnings, Path(folder))
