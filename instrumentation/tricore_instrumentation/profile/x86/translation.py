"""Copy machine code, block by block, into a form that counts how often each block runs.

    data:  | variables | a counter for each block | ...      code:  | block | exit | exit | block | exit | ...

A block runs up to a branch. An exit is a trap until its target has been copied too, and then a jump.
"""

from collections.abc import Callable
from typing import NamedTuple

from iced_x86 import Code, Decoder, FlowControl, Instruction, Mnemonic, Register

from tricore_instrumentation.profile.x86.assembler import Assembler, at
from tricore_instrumentation.profile.x86.micro_ops import Mix, mix_of

PAGE = 4096
#: Where the counters start in the data.
COUNTERS = PAGE
TRAP = b"\xcc"
_JUMP_BYTES, _LONGEST_INSTRUCTION, _BLOCK_BYTES = 5, 15, 512
#: OpenBLAS waits in loops of one-byte NOPs, where others use PAUSE.
_IDLING = b"\x90" * 8
#: These overwrite every flag that an increment changes, and read none.
_FLAG_SETTERS = {getattr(Mnemonic, name) for name in ("CMP", "TEST", "ADD", "SUB", "AND", "OR", "XOR", "INC", "DEC")}


class Block(NamedTuple):
    address: int
    mix: Mix
    pauses: bool
    """Whether it is part of a loop that waits."""


class Translation:
    """Copies straight-line code and direct branches. Subclasses handle calls and returns, in `_transfer`."""

    def __init__(self, read: Callable[[int, int], bytes], data: int, start: int) -> None:
        self.out, self._read = Assembler(data, start), read
        self.blocks: list[Block] = []
        #: `copies` maps each block's address to its copy's. `exits` maps each exit that is still a trap to its target.
        self.copies: dict[int, int] = {}
        self.exits: dict[int, int] = {}

    def copy_of(self, address: int) -> int:
        if address not in self.copies:
            self.copies[address] = self.out.here
            self._translate(address)
        return self.copies[address]

    def link(self, exit: int) -> bytes:
        """Make an exit jump to the copy of its target. Returns the jump."""
        target, offset = self.copy_of(self.exits.pop(exit)), exit - self.out.start
        jump = self.out.encoded(Instruction.create_branch(Code.JMP_REL32_64, target), exit)
        self.out.code[offset : offset + _JUMP_BYTES] = jump
        return jump

    def _translate(self, address: int) -> None:
        code, out = self._read(address, _BLOCK_BYTES + _LONGEST_INSTRUCTION), self.out
        instructions = []
        for instruction in Decoder(64, code, ip=address):
            instructions.append(instruction)
            if instruction.flow_control != FlowControl.NEXT or instruction.next_ip >= address + _BLOCK_BYTES:
                break
        instructions = instructions or [Instruction()]
        instructions[0].ip = address
        one_byte = bytes(code[each.ip - address] for each in instructions if each.len == 1)
        pauses = _IDLING in one_byte or any(each.mnemonic == Mnemonic.PAUSE for each in instructions)
        self.blocks.append(Block(address, mix_of(instructions), pauses))

        first = next((each for each in instructions if each.mnemonic in _FLAG_SETTERS), instructions[0])
        for instruction in instructions:
            out.due = instruction.ip
            self._observe(instruction, counts=instruction is first)
            if instruction.flow_control == FlowControl.NEXT:
                out.copy(instruction, code[instruction.ip - address : instruction.next_ip - address])
        self._end(instructions[-1])

    def _observe(self, instruction: Instruction, counts: bool) -> None:
        """Emit the instrumentation before an instruction. `counts` is True for one instruction in each block."""
        if not counts:
            return
        out, counter = self.out, self.out.variable(COUNTERS + 8 * (len(self.blocks) - 1))
        if instruction.mnemonic in _FLAG_SETTERS:
            out.add(Instruction.create_mem(Code.INC_RM64, counter))
            return
        with out.borrowing(Register.RAX):
            out.load(Register.RAX, counter)
            out.point(Register.RAX, at(Register.RAX, 1))
            out.store(counter, Register.RAX)

    def _end(self, last: Instruction) -> None:
        if last.flow_control == FlowControl.NEXT:
            self._exit(last.next_ip)
        elif last.is_jmp_short_or_near:
            self._exit(last.near_branch_target)
        elif last.flow_control == FlowControl.CONDITIONAL_BRANCH:
            self._branch(last)
        else:
            self._transfer(last)

    def _branch(self, branch: Instruction) -> None:
        out, target, moved = self.out, branch.near_branch_target, branch.copy()
        if is_direct := target in self.copies and branch.is_jcc_short_or_near:
            moved.as_near_branch()
            moved.near_branch64 = self.copies[target]
        else:  # The taken branch skips the fall-through exit, and lands on the exit to its target.
            moved.as_short_branch()
            moved.near_branch64 = out.here
            moved.near_branch64 += len(out.encoded(moved, out.here)) + _JUMP_BYTES
        out.add(moved)
        self._exit(branch.next_ip)
        if not is_direct:
            self._exit(target)

    def _exit(self, target: int) -> None:
        self.out.due = target
        if target in self.copies:
            self.out.jump(self.copies[target])
        else:
            self.exits[self.out.here] = target
            self.out.add(TRAP * _JUMP_BYTES)

    def _transfer(self, instruction: Instruction) -> None:
        raise NotImplementedError
