"""Count every instruction of a routine that was compiled in this process, by running a copy with counters in it.

    | data | code | data | code | ...

There is a copy for each thread. A call takes the first that is free, so no two threads share a counter.
"""

import ctypes
import mmap
import os
from typing import Any

import numpy as np
from iced_x86 import Code, FlowControl, Instruction, Register

from tricore_instrumentation.profile.x86.assembler import at
from tricore_instrumentation.profile.x86.micro_ops import Mix
from tricore_instrumentation.profile.x86.translation import COUNTERS, PAGE, Translation

#: The mapping that holds the copies has this name and a number, by which the sampler recognises it.
MAPPING = "tricore-kernel-"
_TAKEN, _MOST_BLOCKS = 1024, 4096
_DATA_BYTES, _CODE_BYTES = COUNTERS + 8 * _MOST_BLOCKS, 4 << 20
_STRIDE = _DATA_BYTES + _CODE_BYTES


class Uncountable(Exception):
    """The routine is too long, or jumps to places that cannot be known beforehand."""


class _Routine(Translation):
    """A translation of one whole routine. The functions that it calls, such as libm's `exp`, run unchanged."""

    def __init__(self, address: int) -> None:
        with open("/proc/self/mem", "rb", buffering=0) as memory:  # noqa: PTH123
            super().__init__(lambda start, size: os.pread(memory.fileno(), size, start), 0, _DATA_BYTES)
            take = Instruction.create_mem_i32(Code.BTS_RM64_IMM8, self.out.variable(_TAKEN), 0)
            take.has_lock_prefix = True
            self.out.add(take)
            self.out.add(Instruction.create_branch(Code.JB_REL32_64, _STRIDE + _DATA_BYTES))
            self.copy_of(address)
            while self.exits:
                self.link(next(iter(self.exits)))
        if len(self.blocks) > _MOST_BLOCKS or len(self.out.code) > _CODE_BYTES:
            raise Uncountable

    def _transfer(self, instruction: Instruction) -> None:
        out = self.out
        if instruction.flow_control == FlowControl.RETURN:
            out.add(Instruction.create_mem_i32(Code.MOV_RM64_IMM32, out.variable(_TAKEN), 0))
            out.add(instruction)
            return
        if instruction.is_call_near:  # No call preserves R11, nor passes anything in it.
            out.set(Register.R11, instruction.near_branch_target)
            out.add(Instruction.create_reg(Code.CALL_RM64, Register.R11))
        elif instruction.is_call_near_indirect and instruction.is_ip_rel_memory_operand:
            out.set(Register.R11, instruction.ip_rel_memory_address)
            out.add(Instruction.create_mem(Code.CALL_RM64, at(Register.R11)))
        elif instruction.is_call_near_indirect:
            out.add(instruction)
        else:
            raise Uncountable
        self._exit(instruction.next_ip)


class CountedRoutine:
    """A counting copy of a routine that is not recursive. Call `address` in place of the original."""

    def __init__(self, address: int, number: int) -> None:
        routine, self._copies = _Routine(address), os.cpu_count() or 1
        self._mixes, size = np.array([block.mix for block in routine.blocks]), self._copies * _STRIDE + _DATA_BYTES
        with os.fdopen(os.memfd_create(f"{MAPPING}{number}"), "wb") as file:
            file.truncate(size + PAGE)
            rights = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
            self._memory: Any = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, rights)
        first_again = routine.out.encoded(Instruction.create_branch(Code.JMP_REL32_64, _DATA_BYTES), size)
        for copy, code in enumerate([routine.out.code] * self._copies + [bytearray(first_again)]):
            self._memory.seek(copy * _STRIDE + _DATA_BYTES)
            self._memory.write(code)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self._memory)) + _DATA_BYTES

    def mix(self) -> Mix:
        """The micro-operations of all calls so far."""
        counts = np.ndarray((self._copies, len(self._mixes)), np.int64, self._memory, COUNTERS, (_STRIDE, 8))
        return np.asarray(counts.sum(axis=0) @ self._mixes)
