"""Read the functions, machine code and source files' names from an ELF executable or library."""

import ctypes
from contextlib import suppress
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from elftools.common.exceptions import DWARFError, ELFError
from elftools.elf.elffile import ELFFile

_SYMBOL = np.dtype("u4, u1, u1, u2, u8, u8")
_FUNCTION = 2


def _demangled(name: bytes) -> str:
    with suppress(OSError):
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
        demangle.restype = ctypes.c_char_p
        name = (name.startswith(b"_Z") and demangle(name, None, None, None)) or name
    return name.decode(errors="replace")


class Binary:
    """An ELF file, with its own virtual addresses. A file that cannot be read has no functions, code or sources."""

    def __init__(self, path: str) -> None:
        self._name, self._segments, self._names = Path(path).name, list[Any](), b""
        self._functions, self._content = np.zeros(0, _SYMBOL), b""
        with suppress(OSError, ELFError):
            self._content = Path(path).read_bytes()
            elf = ELFFile(BytesIO(self._content))
            self._segments = [segment.header for segment in elf.iter_segments("PT_LOAD")]
            table = elf.get_section_by_name(".symtab") or elf.get_section_by_name(".dynsym")
            if table and elf.elfclass == 64:
                symbols = np.frombuffer(table.data(), _SYMBOL)
                functions = symbols[(symbols["f1"] & 15 == _FUNCTION) & (symbols["f5"] > 0)]
                self._functions, self._names = np.sort(functions, order="f4"), elf.get_section(table["sh_link"]).data()

    def address(self, offset: int) -> int:
        inside = (segment for segment in self._segments if 0 <= offset - segment.p_offset < segment.p_filesz)
        return next((int(segment.p_vaddr) + offset - segment.p_offset for segment in inside), offset)

    def code(self, address: int, size: int) -> bytes:
        starts = (s.p_offset + address - s.p_vaddr for s in self._segments if 0 <= address - s.p_vaddr < s.p_filesz)
        return next((self._content[start : start + size] for start in starts), b"")

    def function(self, address: int) -> str:
        """The name of the function at an address, or the file's name if it has no symbol there."""
        if row := int(np.searchsorted(self._functions["f4"], np.uint64(address), "right")):
            name, *_, start, size = self._functions[row - 1].item()
            if address < start + size:
                return _demangled(self._names[name : self._names.index(0, name)])
        return f"({self._name or 'generated code'})"

    def sources(self) -> list[Path]:
        """The files that it was compiled from, if that was with -g."""
        found = []
        with suppress(ELFError, DWARFError, KeyError):
            for unit in ELFFile(BytesIO(self._content)).get_dwarf_info().iter_CUs():
                found.append(Path(unit.get_top_DIE().get_full_path()))
        return found


binary = cache(Binary)
