"""The classes of instructions, counted routines, and reuse distances, each against a count made another way."""

import ctypes
import mmap
import platform
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from iced_x86 import Decoder

from tricore_instrumentation.profile.costs import Cost
from tricore_instrumentation.profile.sampling.reuse_distances import COLD, ReuseDistances
from tricore_instrumentation.profile.sections import memory
from tricore_instrumentation.profile.stored import CLASSES
from tricore_instrumentation.profile.x86.counted_kernels import CountedRoutine, Uncountable
from tricore_instrumentation.profile.x86.micro_ops import operations

INSTRUCTIONS = """
    c5f358c2      vaddsd       FpOps
    c5f558c2      vaddpd       FpSIMD
    c4e2f5b807    vfmadd231pd  MemSIMD FpSIMD
    f20f5807      addsd        MemOps FpOps
    660f2ec1      ucomisd      FpOps
    d8c1          fadd         FpOps
    c5f5fec2      vpaddd       IntSIMD
    c4e2753dc2    vpmaxsd      IntSIMD
    4801d8        add          IntOps
    480107        add          MemOps MemOps IntOps
    488d0437      lea          IntOps
    488b07        mov          MemOps
    f20f1007      movsd        MemOps
    c5fd1107      vmovupd      MemSIMD
    c4e27d1907    vbroadcastsd MemSIMD
    c4e26d920c87  vgatherdps   MemSIMD
    50            push         MemOps
    4889d8        mov          Moves
    c5fd28c1      vmovapd      Moves
    f20f2ac0      cvtsi2sd     Moves
    c4e3fd01c11b  vpermpd      Moves
    c5fd57c0      vxorpd       Moves
    7500          jne          BrOps
    e800000000    call         MemOps BrOps
    c3            ret          MemOps BrOps
    f3480fb8c0    popcnt       Misc
    0faef0        mfence       Misc
    f0480fc107    xadd         MemOps MemOps Misc
    0f180f        prefetcht0   Misc
    62f1f5585807  vaddpd      MemSIMD FpSIMD
    62f1fdc91007  vmovupd      MemSIMD
    62f1fd491107  vmovupd      MemSIMD
    62f2fd49930cc7 vgatherqpd  MemSIMD
    62f3f54803c201 valignq     Moves
    62f1fd48c2c901 vcmpltpd    FpSIMD
    62f3754825c2ca vpternlogd  IntSIMD
    c5f892c8      kmovw        Moves
    c5ec41cb      kandw        IntOps
"""


def test_each_instruction_falls_in_its_classes():
    for code, name, *classes in map(str.split, INSTRUCTIONS.strip().splitlines()):
        instruction = Decoder(64, bytes.fromhex(code)).decode()
        assert name in str(instruction)
        assert operations(instruction) == classes, instruction


def loaded(code):
    if platform.machine() != "x86_64":
        pytest.skip("needs x86-64")
    page = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    page.write(code)
    return page, ctypes.addressof(ctypes.c_char.from_buffer(page))


def test_a_counted_routine_gives_its_own_result_and_its_exact_mix_on_several_threads():
    _page, address = loaded(
        bytes.fromhex(
            "660fefc0"  # pxor xmm0, xmm0
            "f20f580510000000"  # again: addsd xmm0, [half]
            "40f6c701 7404"  # test dil, 1; jz even
            "660f58ca"  # addpd xmm1, xmm2
            "48ffcf 75e9 c3"  # even: dec rdi; jnz again; ret
        )
        + np.float64(0.5).tobytes()
    )
    routine, turns, calls = CountedRoutine(address, 0), 200_000, 12
    with ThreadPoolExecutor(4) as pool:
        results = set(pool.map(ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_long)(routine.address), [turns] * calls))
    assert results == {turns / 2}
    once = {"Moves": 1, "FpOps": turns, "MemOps": turns + 1, "IntOps": 2 * turns, "FpSIMD": turns // 2}
    once["BrOps"] = 2 * turns + 1
    assert routine.mix().tolist() == [calls * once.get(name, 0) for name in CLASSES]


def test_a_routine_that_jumps_through_a_register_is_not_counted():
    _page, address = loaded(bytes.fromhex("ffe0"))
    with pytest.raises(Uncountable):
        CountedRoutine(address, 0)


def brute_force(addresses):
    stack, found = [], []
    for line in (addresses // 64).tolist():
        found.append(stack.index(line) if line in stack else COLD)
        stack = [line, *stack] if found[-1] == COLD else [line, *stack[: found[-1]], *stack[found[-1] + 1 :]]
    return found


def test_reuse_distances_match_a_brute_force_count():
    random = np.random.default_rng(1)
    sweeps = [np.arange(0, 40_000, stride) for stride in (8, 200, 64, 4096)]
    addresses = np.concatenate([random.integers(0, 50_000, 6000), *sweeps, random.integers(-9, 9, 500) << 40])
    reuse = ReuseDistances(len(addresses))
    found = np.concatenate([reuse.distances(part) for part in np.array_split(addresses, 7)])
    assert found.tolist() == brute_force(addresses)


def test_reuse_distances_of_a_million_accesses_match_a_count_of_the_lines_between():
    random = np.random.default_rng(2)
    lines = random.integers(0, 300_000, 1_000_000)
    found = ReuseDistances(len(lines)).distances(64 * lines)
    for now in random.integers(0, len(lines), 25):
        before = np.flatnonzero(lines[:now] == lines[now])
        assert found[now] == (len(set(lines[before[-1] + 1 : now].tolist())) if len(before) else COLD)


def test_the_miss_rate_curve_is_that_of_a_simulated_cache():
    addresses = 64 * np.random.default_rng(3).zipf(1.3, 4000).clip(max=700)
    cost = Cost(np.ones(len(CLASSES)))
    for distance in brute_force(addresses):
        cost.reuse[-1 if distance == COLD else distance.bit_length()] += 1
    curve = memory.reuse([cost])["miss_rate"]
    assert len(curve) > 8
    for point in curve:
        cache, misses = {}, 0
        for address in addresses.tolist():
            misses += not cache.pop(address, False)
            cache[address] = True
            if 64 * len(cache) > point["bytes"]:
                del cache[next(iter(cache))]
        assert point["rate"] == misses / len(addresses)
