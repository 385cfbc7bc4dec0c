"""Sort x86-64 instructions into the nine classes of micro-operations."""

import re
from collections.abc import Iterable
from functools import cache

import numpy as np
from iced_x86 import (
    FlowControl,
    Instruction,
    InstructionInfoFactory,
    MemorySizeExt,
    Mnemonic,
    OpAccess,
    OpKind,
    UsedMemory,
)
from numpy.typing import NDArray

from tricore_instrumentation.profile.stored import CLASSES

Mix = NDArray[np.float64]
"""Micro-operations of each class, in the order of `CLASSES`."""

#: With a memory operand, such an instruction is only its load or store.
_COPY = "copy"
#: The first pattern that matches a whole mnemonic gives its class.
_PATTERNS = {
    _COPY: r"V?(MOV(?!MSK)\w*|P?BROADCAST\w+|P?MASKMOV\w+|P?GATHER\w+|P?SCATTER\w+|LDDQU)|KMOV.|PUSH\w*|POP(F\w*)?"
    r"|LEAVE|(STOS|LODS).|F(LD|ST|STP)",
    "Moves": r"V?(P?SHUF|P?UNPCK|PACK|P?ALIGN|PERM|P?BLEND|P?INS(ERT|R)|P?EXTR|P?EXPAND|P?COMPRESS|P?MOV|CVT)\w*"
    r"|V?PS[LR]LDQ|F?CMOV\w+|SET\w{1,3}|XCHG|BSWAP|CBW|CWDE?|CDQE?|CQO|FXCH|FILD|FIST\w*|FLD\w",
    "Misc": r"POPCNT|PAUSE|PREFETCH\w*|V?(LD|ST)MXCSR|F(N|X|LD|ST|RSTOR|SAVE|FREE)\w*",
    "IntSIMD": r"V?(AND|ANDN|OR|XOR)P[SD]|(?!PDEP|PEXT$)V?P\w+|V?(AES|SHA\d|GF2|MPSAD|DBPSAD)\w*",
    "IntOps": r"AD[DC]|AD[CO]X|SUB|SBB|INC|DEC|NEG|I?MULX?|I?DIV|ANDN?|X?OR|NOT|TEST|CMP|(CMPS|SCAS)[BWQ]|SCASD|LEA"
    r"|S[AH][LR][XD]?|R[OC][LR]X?|BT[CRS]?|BS[FR]|[LT]ZCNT|BLS\w+|BZHI|BEXTR|PDEP|PEXT|K\w+",
    "FpSIMD": r"\w+P[SDH]",
    "FpOps": r"\w+S[SDH]|F\w+",
}
_NAMES = {number: name for name, number in vars(Mnemonic).items() if name.isupper()}
_BRANCHES = {
    *(FlowControl.UNCONDITIONAL_BRANCH, FlowControl.CONDITIONAL_BRANCH, FlowControl.INDIRECT_BRANCH),
    *(FlowControl.CALL, FlowControl.INDIRECT_CALL, FlowControl.RETURN),
}
_SHORTEST_VECTOR = 16
details = InstructionInfoFactory().info


@cache
def _class_of(mnemonic: int) -> str:
    return next((name for name, pattern in _PATTERNS.items() if re.fullmatch(pattern, _NAMES[mnemonic])), "Misc")


def _clears_a_vector(instruction: Instruction) -> bool:
    """Whether this is the XOR of a register with itself, which only moves a zero into it."""
    last = instruction.op_count - 1
    is_xor = "XOR" in _NAMES[instruction.mnemonic] and instruction.op_kind(last) == OpKind.REGISTER
    return is_xor and instruction.op_register(last) == instruction.op_register(last - 1)


def _transfers(instruction: Instruction, memory: UsedMemory) -> list[str]:
    is_broadcast = instruction.is_broadcast or "BROADCAST" in _NAMES[instruction.mnemonic]
    is_vector = MemorySizeExt.size(memory.memory_size) >= _SHORTEST_VECTOR or memory.vsib_size or is_broadcast
    is_both = memory.access in (OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
    return ["MemSIMD" if is_vector else "MemOps"] * (1 + is_both)


def operations(instruction: Instruction) -> list[str]:
    """The classes of an instruction's micro-operations: one for each load and store, and one for its other work."""
    transfers = [name for memory in details(instruction).used_memory() for name in _transfers(instruction, memory)]
    name = _class_of(instruction.mnemonic)
    if instruction.has_lock_prefix or instruction.mnemonic == Mnemonic.SYSCALL:
        name = "Misc"
    elif instruction.flow_control in _BRANCHES:
        name = "BrOps"
    elif name == _COPY:
        return transfers or ["Moves"]
    elif name == "IntSIMD" and _clears_a_vector(instruction):
        name = "Moves"
    return [*transfers, name]


def mix_of(instructions: Iterable[Instruction]) -> Mix:
    names = [name for instruction in instructions for name in operations(instruction)]
    return np.array([names.count(name) for name in CLASSES], np.float64)
