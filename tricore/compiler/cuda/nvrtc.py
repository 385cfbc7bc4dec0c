"""Compile CUDA C++ to a cubin with NVRTC, by way of the disk cache. It needs no driver and no GPU."""

import re
from functools import cache as once
from typing import Any, NamedTuple

from tricore.compiler import cache

_FOLDER = "cubins-2"
#: Multiply-adds are chosen on the graph, and float32 denormals are flushed as on the CPU.
_OPTIONS = ("--fmad=false", "--ftz=true", "--std=c++17")


def _call(name: str, *arguments: object) -> list[Any]:
    from cuda.bindings import nvrtc

    status, *results = getattr(nvrtc, name)(*arguments)
    if status:
        raise RuntimeError(f"{name} failed: {status.name}")
    return list(results)


@once
def version() -> tuple[int, ...]:
    return tuple(_call("nvrtcVersion"))


def compile(source: str, target: str, *options: str, product: str = "CUBIN") -> tuple[bytes, str]:
    """The cubin, or the PTX, for a target such as "sm_90"; and the compiler's log."""
    [program] = _call("nvrtcCreateProgram", source.encode(), b"tricore.cu", 0, [], [])

    def result(kind: str) -> bytes:
        content = bytearray(*_call(f"nvrtcGet{kind}Size", program))
        _call(f"nvrtcGet{kind}", program, content)
        return bytes(content)

    try:
        flags = [flag.encode() for flag in (f"--gpu-architecture={target}", *_OPTIONS, *options)]
        try:
            _call("nvrtcCompileProgram", program, len(flags), flags)
        except RuntimeError as error:
            raise RuntimeError(f"{error}\n{result('ProgramLog').decode()}") from None
        return result(product), result("ProgramLog").decode()
    finally:
        _call("nvrtcDestroyProgram", program)


class Cubin(NamedTuple):
    code: bytes
    spilled: int
    """The bytes that a thread stores and loads because it has too few registers."""


def cubin(source: str, architecture: int) -> Cubin:
    def make() -> bytes:
        code, log = compile(source, f"sm_{architecture}", "--ptxas-options=-v")
        return sum(map(int, re.findall(r"(\d+) bytes spill", log))).to_bytes(8, "little") + code

    entry = cache.load_or_make(_FOLDER, f"{version()} {architecture} {_OPTIONS}\n{source}", make)
    return Cubin(entry[8:], int.from_bytes(entry[:8], "little"))
