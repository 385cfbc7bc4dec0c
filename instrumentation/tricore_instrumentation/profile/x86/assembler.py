"""Emit the x86-64 code of an instrumented copy, and record how to return to the original from each instruction."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from iced_x86 import Code, Encoder, Instruction, MemoryOperand, Register, RegisterExt

from tricore_instrumentation.profile.x86.micro_ops import details

#: The registers that instrumentation may borrow. Each has a save slot at the start of the data area.
SPARE = (Register.RAX, Register.RCX, Register.RDX, Register.RBX, Register.RSI, Register.RDI)


class Origin(NamedTuple):
    """How to resume in the original code: restore the borrowed registers, and jump to `address`."""

    address: int | None
    """None while the target of an indirect branch is being looked up."""
    borrowed: tuple[Any, ...]


def at(base: Any, offset: int = 0) -> MemoryOperand:
    return MemoryOperand(base, displ=offset, displ_size=int(offset != 0))


class Assembler:
    """Emits code from the address `start` on, with its variables at `data`. Its helpers never change the flags."""

    def __init__(self, data: int, start: int) -> None:
        self.data, self.start, self.code = data, start, bytearray()
        self.origins: dict[int, Origin] = {}
        #: The address of the first original instruction that has not yet taken effect at the point being emitted.
        self.due: int | None = None
        self.borrowed: tuple[Any, ...] = ()
        self._encoder = Encoder(64)

    @property
    def here(self) -> int:
        return self.start + len(self.code)

    def variable(self, offset: int) -> MemoryOperand:
        return at(Register.RIP, self.data + offset)

    def encoded(self, instruction: Instruction, address: int) -> bytes:
        self._encoder.encode(instruction, address)
        return self._encoder.take_buffer()

    def add(self, instruction: Instruction | bytes) -> None:
        self.origins[self.here] = Origin(self.due, self.borrowed)
        self.code += instruction if isinstance(instruction, bytes) else self.encoded(instruction, self.here)

    def load(self, register: Any, source: MemoryOperand) -> None:
        self.add(Instruction.create_reg_mem(Code.MOV_R64_RM64, register, source))

    def store(self, place: MemoryOperand, register: Any) -> None:
        self.add(Instruction.create_mem_reg(Code.MOV_RM64_R64, place, register))

    def point(self, register: Any, place: MemoryOperand) -> None:
        self.add(Instruction.create_reg_mem(Code.LEA_R64_M, register, place))

    def set(self, register: Any, value: int) -> None:
        self.add(Instruction.create_reg_u64(Code.MOV_R64_IMM64, register, value))

    def jump(self, target: int) -> None:
        self.add(Instruction.create_branch(Code.JMP_REL32_64, target))

    def borrow(self, *registers: Any) -> None:
        for register in registers:
            self.store(self.variable(8 * SPARE.index(register)), register)
        self.borrowed = registers

    def give_back(self) -> None:
        for register in self.borrowed:
            self.load(register, self.variable(8 * SPARE.index(register)))
        self.borrowed = ()

    @contextmanager
    def borrowing(self, *registers: Any) -> Iterator[None]:
        self.borrow(*registers)
        yield
        self.give_back()

    def copy(self, instruction: Instruction, code: bytes) -> None:
        """Copy an instruction that does not branch. A RIP-relative operand is out of reach, and so uses a register."""
        if not instruction.is_ip_rel_memory_operand:
            self.add(code)
            return
        used = {RegisterExt.full_register(use.register) for use in details(instruction).used_registers()}
        spare, moved = next(register for register in SPARE if register not in used), instruction.copy()
        moved.memory_base, moved.memory_displacement, moved.memory_displ_size = spare, 0, 0
        with self.borrowing(spare):
            self.set(spare, instruction.ip_rel_memory_address)
            self.add(moved)
            self.due = instruction.next_ip
