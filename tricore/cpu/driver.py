"""The native loops that hand tiles to threads, as LLVM IR, and the tables of words that they read.

Threads take tiles in order from a shared counter, and a tile waits only for the one before it. So the earliest
unfinished tile can always advance, and a late thread delays nobody. A tile's only state is its progress, so a sweep can
pause at a deadline, for MPI to be polled, and resume later.
"""

import time

from llvmlite import ir

from tricore.compiler.llvm.builder import INT, POINTER, VOID, WORD, FunctionBuilder, Word
from tricore.compiler.llvm.target import Target

#: Words in a cache line, or in the pair of them that some CPUs fetch together.
LINE = 16


class SweepRow:
    ENTRIES, ENTRY_COUNT, TILES, TILE_COUNT, DEPTH, THREADS, THREAD_COUNT, DEADLINE = range(8)
    NEXT, LEFT = LINE, LINE + 1
    SIZE = 2 * LINE


class EntryRow:
    """An entry is a routine to run on a box. CALL is the number of the call that its time is charged to."""

    ROUTINE, OPERANDS, TABLE, CALL = range(4)
    LO, HI, SKEW, SIZE = 4, 7, 10, 13


class TileRow:
    """A tile runs the entries from FIRST up to END on each wave. PROGRESS is wave × ENTRY_COUNT + next entry."""

    LO, HI, FOLLOWS, FIRST, END, TOTALS = 0, 3, 6, 7, 8, 9
    PROGRESS, SIZE = LINE, 2 * LINE


class ThreadRow:
    """BUSY is the address of an array with the nanoseconds that the thread has spent in each call."""

    SCRATCH, BUSY, SIZE = range(3)


class TeamRow:
    GENERATION, SWEEP, STOP, WAKE_READER, WAKE_WRITER = range(5)
    WORKING, ASLEEP = LINE, LINE + 1
    SIZE = 2 * LINE


#: An idle thread spins for this many nanoseconds before it sleeps, which outlasts the Python between two rounds.
_SPIN_TIME = 2_000_000
_SPINS_PER_YIELD = 32


def _now(code: FunctionBuilder) -> Word:
    moment = Word(code, code.builder.ptrtoint(code.cell(ir.ArrayType(WORD, 2)), WORD))
    code.call("clock_gettime", INT, INT(time.CLOCK_MONOTONIC), moment.pointer)
    return moment[0] * 1_000_000_000 + moment[1]


def _relax(code: FunctionBuilder, target: Target) -> None:
    """Pause in a waiting loop, and give the core to any thread that wants it."""
    if target.is_x86:
        with code.loop(0, _SPINS_PER_YIELD):
            code.call("llvm.x86.sse2.pause", VOID)
    code.call("sched_yield", INT)


def _swap_float_mode(code: FunctionBuilder, target: Target, mode: Word | None = None) -> Word:
    """Set the thread's floating-point mode, by default to flush denormals. Returns the previous mode."""
    builder = code.builder
    if target.is_x86:
        cell = builder.inttoptr(builder.ptrtoint(code.cell(INT), WORD), POINTER)
        code.call("llvm.x86.sse.stmxcsr", VOID, cell)
        old = Word(code, builder.zext(builder.load(cell, typ=INT), WORD))
        builder.store(builder.trunc((old | 0x8040 if mode is None else mode).value, INT), cell)  # FTZ and DAZ
        code.call("llvm.x86.sse.ldmxcsr", VOID, cell)
    elif target.is_arm:
        old = Word(code, code.call("llvm.aarch64.get.fpcr", WORD))
        code.call("llvm.aarch64.set.fpcr", VOID, (old | 1 << 24 if mode is None else mode).value)  # FZ
    else:
        old = Word(code, WORD(0))
    return old


def _work(module: ir.Module, target: Target) -> None:
    """work(sweep, thread): run tiles until none is left or the deadline has passed."""
    code = FunctionBuilder(module, "work", 2)
    sweep, thread = code.arguments
    thread_row = sweep[SweepRow.THREADS] + thread * (8 * ThreadRow.SIZE)
    count, depth, deadline = sweep[SweepRow.ENTRY_COUNT], sweep[SweepRow.DEPTH], sweep[SweepRow.DEADLINE]
    mode = _swap_float_mode(code, target)
    clock = code.variable(_now(code))
    with code.forever() as stop_if:
        number = sweep.atomic("add", SweepRow.NEXT, 1)
        stop_if(number >= sweep[SweepRow.TILE_COUNT])
        tile = sweep[SweepRow.TILES] + number * (8 * TileRow.SIZE)
        tile_lo, tile_hi = tile.vector(TileRow.LO), tile.vector(TileRow.HI)
        end = (tile_hi[0] - tile_lo[0] + depth - 1) // depth * count
        cleared = code.variable(code.choose(tile[TileRow.FOLLOWS] != 0, 0, end))
        last, skipped = tile[TileRow.END] - 1, count - (tile[TileRow.END] - tile[TileRow.FIRST])

        with code.forever() as leave_if:
            position = tile[TileRow.PROGRESS]
            leave_if(position >= end)
            with code.when(cleared <= position), code.forever() as go_if:
                cleared.set(tile.acquire(TileRow.PROGRESS - TileRow.SIZE))
                go_if(cleared > position)
                _relax(code, target)
                clock.set(_now(code))
                stop_if(clock > deadline)

            entry = sweep[SweepRow.ENTRIES] + position % count * (8 * EntryRow.SIZE)
            front = tile_lo[0] + position // count * depth
            wave_lo, wave_hi = [front, *tile_lo[1:]], [code.least(front + depth, tile_hi[0]), *tile_hi[1:]]
            skew = entry.vector(EntryRow.SKEW)
            lo = [code.most(wave_lo[a] - skew[a], entry[EntryRow.LO + a]) for a in range(3)]
            hi = [code.least(wave_hi[a] - skew[a], entry[EntryRow.HI + a]) for a in range(3)]
            has_points = (lo[0] < hi[0]) & (lo[1] < hi[1]) & (lo[2] < hi[2])
            with code.when(has_points):
                memory = entry[EntryRow.OPERANDS], entry[EntryRow.TABLE], thread_row[ThreadRow.SCRATCH]
                code.call_address(entry[EntryRow.ROUTINE], *memory, tile[TileRow.TOTALS], *lo, *hi)
                busy, call, now = thread_row[ThreadRow.BUSY], entry[EntryRow.CALL], _now(code)
                busy[call] = busy[call] + (now - clock)
                clock.set(now)

            following = position + 1 + code.choose(position % count == last, skipped, 0)
            tile.release(TileRow.PROGRESS, following)
            with code.when(following >= end):
                sweep.atomic("add", SweepRow.LEFT, -1)
            stop_if(has_points & (clock > deadline))
    _swap_float_mode(code, target, mode)
    code.finish()


def _lead(module: ir.Module, target: Target) -> None:
    """lead(team, sweep, nanoseconds): start or resume a sweep, and offer it to the worker threads."""
    code = FunctionBuilder(module, "lead", 3)
    team, sweep, nanoseconds = code.arguments
    with code.when(sweep[SweepRow.LEFT] == 0):
        sweep[SweepRow.LEFT] = sweep[SweepRow.TILE_COUNT]
        with code.loop(0, sweep[SweepRow.TILE_COUNT]) as number:
            tile = sweep[SweepRow.TILES] + number * (8 * TileRow.SIZE)
            tile[TileRow.PROGRESS] = tile[TileRow.FIRST]
    sweep[SweepRow.NEXT] = 0
    sweep[SweepRow.DEADLINE] = _now(code) + nanoseconds

    shared = sweep[SweepRow.THREAD_COUNT] > 1
    with code.when(shared):
        team.atomic("xchg", TeamRow.SWEEP, sweep)
        team.atomic("add", TeamRow.GENERATION, 1)
        with code.loop(0, team.atomic("xchg", TeamRow.ASLEEP, 0)):
            writer = code.builder.trunc(team[TeamRow.WAKE_WRITER].value, INT)
            code.call("write", WORD, writer, sweep.pointer, WORD(1))  # Any byte wakes one thread.
    code.call("work", VOID, sweep.value, WORD(0))
    with code.when(shared):
        team.atomic("xchg", TeamRow.SWEEP, 0)
        with code.forever() as leave_if:
            leave_if(team.acquire(TeamRow.WORKING) == 0)
            _relax(code, target)
    code.finish()


def _serve(module: ir.Module, target: Target) -> None:
    """serve(team, thread): a worker's loop. It joins each sweep that is offered, and sleeps on a pipe when idle."""
    code = FunctionBuilder(module, "serve", 2)
    team, thread = code.arguments
    served, idle_since = code.variable(0), code.variable(_now(code))
    with code.forever() as stop_if:
        stop_if(team.acquire(TeamRow.STOP) != 0)
        generation = team.acquire(TeamRow.GENERATION)
        with code.when(generation != served):
            served.set(generation)
            team.atomic("add", TeamRow.WORKING, 1)
            sweep = team.acquire(TeamRow.SWEEP)
            with code.when(sweep != 0), code.when(thread < sweep[SweepRow.THREAD_COUNT]):
                code.call("work", VOID, sweep.value, thread.value)
            team.atomic("add", TeamRow.WORKING, -1)
            idle_since.set(_now(code))
        _relax(code, target)
        with code.when((_now(code) - idle_since > _SPIN_TIME) & (team.acquire(TeamRow.GENERATION) == served)):
            # A sweep that is offered at this moment does not wake this thread, and safely runs without it.
            team.atomic("add", TeamRow.ASLEEP, 1)
            reader = code.builder.trunc(team[TeamRow.WAKE_READER].value, INT)
            byte = code.builder.inttoptr(code.builder.ptrtoint(code.cell(WORD), WORD), POINTER)
            code.call("read", WORD, reader, byte, WORD(1))
            idle_since.set(_now(code))
    code.finish()


def emit(target: Target) -> str:
    module = ir.Module()
    for function in (_work, _lead, _serve):
        function(module, target)
    return str(module)
