"""Translations that follow a thread wherever it goes: one that counts blocks, and one that logs its accesses too.

The stack holds the program's own return addresses, so a thread can be put back in its own code at any moment.
"""

import struct
from collections.abc import Callable

from iced_x86 import Code, CodeSize, FlowControl, Instruction, MemoryOperand, Mnemonic, OpKind, Register, UsedMemory

from tricore_instrumentation.profile.x86.assembler import at
from tricore_instrumentation.profile.x86.micro_ops import details
from tricore_instrumentation.profile.x86.translation import COUNTERS, TRAP, Translation

RAX, RCX, RSP = Register.RAX, Register.RCX, Register.RSP
MOST_BLOCKS = 1 << 17
#: Offsets of variables: an indirect branch's target, that target's copy, the log's end, and the site if no agent.
TARGET, _FOUND, CURSOR, SITE = range(64, 96, 8)
#: The table for indirect branches. It maps the low 16 bits of a target to the negated target and to its copy.
_TABLE = COUNTERS + 8 * MOST_BLOCKS
DATA_BYTES = _TABLE + (16 << 16)
#: The top byte of a word in the log that starts a block. No address has it.
HEADER = 0x40


class BlockCounter(Translation):
    def __init__(self, read: Callable[[int, int], bytes], data: int) -> None:
        super().__init__(read, data, data + DATA_BYTES)
        #: The addresses of the traps that precede system calls.
        self.system_calls: set[int] = set()
        self._look_up()

    def _look_up(self) -> None:
        """Jump to the copy of the address in RAX, or trap. It compares by adding, since JRCXZ needs no flags."""
        out = self.out
        out.borrowed = RAX, RCX
        out.add(Instruction.create_reg_reg(Code.MOVZX_R32_RM16, Register.ECX, Register.AX))
        out.point(RCX, MemoryOperand(RCX, RCX))
        out.point(RAX, out.variable(_TABLE))
        out.point(RAX, MemoryOperand(RAX, RCX, 8))
        out.load(RCX, at(RAX, 8))
        out.store(out.variable(_FOUND), RCX)
        out.load(RCX, at(RAX))
        out.load(RAX, out.variable(TARGET))
        out.point(RCX, MemoryOperand(RCX, RAX))
        out.add(Instruction.create_branch(Code.JRCXZ_REL8_64, out.here + 3))
        self.unknown_target = out.here
        out.add(TRAP)
        out.give_back()
        out.add(Instruction.create_mem(Code.JMP_RM64, out.variable(_FOUND)))

    def entry(self, target: int) -> tuple[int, bytes]:
        """The address and the bytes of the table entry by which indirect branches find a target's copy."""
        return self.out.data + _TABLE + 16 * (target & 0xFFFF), struct.pack("qQ", -target, self.copy_of(target))

    def _transfer(self, instruction: Instruction) -> None:
        out = self.out
        if instruction.is_call_near:
            with out.borrowing(RCX):
                self._push(instruction.next_ip)
                out.due = instruction.near_branch_target
            self._exit(instruction.near_branch_target)
        elif instruction.code in (Code.RETNQ, Code.CALL_RM64, Code.JMP_RM64):
            self._indirect(instruction)
        elif instruction.mnemonic == Mnemonic.SYSCALL:
            self.system_calls.add(out.here)
            out.add(TRAP)
            out.add(instruction)
            self._exit(instruction.next_ip)
        else:
            out.add(TRAP)

    def _push(self, value: int) -> None:
        self.out.set(RCX, value)
        self.out.add(Instruction.create_reg(Code.PUSH_R64, RCX))

    def _indirect(self, branch: Instruction) -> None:
        out, is_return = self.out, branch.flow_control == FlowControl.RETURN
        out.borrow(RAX, RCX)
        if is_return:
            out.load(RAX, at(RSP))
        elif branch.op0_kind == OpKind.REGISTER:
            out.point(RAX, at(branch.op0_register))
        elif branch.is_ip_rel_memory_operand:
            out.set(RAX, branch.ip_rel_memory_address)
            out.load(RAX, at(RAX))
        else:
            parts = branch.memory_base, branch.memory_index, branch.memory_index_scale, branch.memory_displacement
            out.load(RAX, MemoryOperand.ctor_u64(*parts, branch.memory_displ_size, False, branch.segment_prefix))
        out.store(out.variable(TARGET), RAX)
        if is_return:
            out.point(RSP, at(RSP, 8))
        elif branch.is_call_near_indirect:
            self._push(branch.next_ip)
        out.due = None
        out.jump(out.start)
        out.borrowed = ()


class AccessLogger(BlockCounter):
    """A block logs a header, with its number and the 32 bits at `site`, and then the address of each access.

    The log ends at a page that cannot be written, so a full log stops the thread at one of the `appends`.
    """

    def __init__(self, read: Callable[[int, int], bytes], data: int, site: int, is_ours: Callable[[int], bool]) -> None:
        super().__init__(read, data)
        self.appends: set[int] = set()
        self._site, self._is_ours = site, is_ours

    def _observe(self, instruction: Instruction, counts: bool) -> None:
        out = self.out
        if instruction.ip == self.blocks[-1].address:
            with out.borrowing(RAX, RCX):
                out.set(RAX, self._site)
                out.add(Instruction.create_reg_mem(Code.MOV_R32_RM32, Register.EAX, at(RAX)))
                out.set(RCX, HEADER << 56 | (len(self.blocks) - 1) << 32)
                out.point(RAX, MemoryOperand(RAX, RCX))
                self._append()
        for memory in filter(self._is_logged, details(instruction).used_memory()):
            with out.borrowing(RAX, RCX):
                parts = memory.base, memory.index, memory.scale, memory.displacement
                if memory.base or memory.index:
                    out.point(RAX, MemoryOperand.ctor_u64(*parts, 1 if memory.base else 8))
                else:
                    out.set(RAX, memory.displacement)
                self._append()

    def _is_logged(self, memory: UsedMemory) -> bool:
        """A gather has no single address, and a kernel's counters are no part of the program."""
        if memory.vsib_size or memory.address_size != CodeSize.CODE64 or memory.index == Register.AL:
            return False
        return bool(memory.base or memory.index) or not self._is_ours(memory.displacement)

    def _append(self) -> None:
        out = self.out
        out.load(RCX, out.variable(CURSOR))
        self.appends.add(out.here)
        out.store(at(RCX), RAX)
        out.point(RCX, at(RCX, 8))
        out.store(out.variable(CURSOR), RCX)
