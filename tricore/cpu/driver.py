"""The native loops that hand tiles to threads, as LLVM IR, and the tables of words that they read.

The calling thread leads: it offers a sweep to each worker in that worker's own cache line, works itself, and then
withdraws the offers that nobody took. So a late thread delays nobody.

Independent tiles are claimed. Each thread begins with its own share, which its cache still holds from the last time
step, and then helps with the others'. Tiles that follow each other are taken in turns from a shared counter, so the
earliest unfinished turn can always advance. A tile's only state is its progress, so a sweep can pause at a deadline,
for MPI to be polled, and resume later.
"""

from collections.abc import Callable

from llvmlite import ir

from tricore.compiler.llvm.builder import INT, POINTER, VOID, WORD, FunctionBuilder, Word
from tricore.compiler.llvm.target import Target
from tricore.cpu.native import LINE, call, nap, now, replace_if, spin, stack_words
from tricore.schedule.tiles import ALIGNMENT

#: A deadline that never comes.
NEVER = 1 << 62

Corners = tuple[list[Word], list[Word]]


class SweepRow:
    """EPOCH counts the sweep's starts and resumptions, and BASE grows by SPAN at each start.

    Each wave is cut along its rows into PATCHES of PATCH_WIDTH columns. An ordered sweep that IS_PAUSED resumes at the
    turn UNFINISHED, since a look at thousands of finished ones would use up its time before the next pause.
    """

    ENTRIES, ENTRY_COUNT, TURNS, TURN_COUNT, DEPTH, THREADS, THREAD_COUNT, IS_ORDERED, SPAN = range(9)
    IDENTITIES, TOTAL_COUNT, PATCHES, PATCH_WIDTH = range(9, 13)
    EPOCH, BASE, IS_PAUSED, NEXT, UNFINISHED = range(LINE, LINE + 5)
    SIZE = 2 * LINE


class EntryRow:
    """An entry is a routine to run on a box. CALL is the number of the call that its time is charged to.

    OPERANDS counts bytes from the job's frame, and TOTALS from the tile's totals. The routine runs on the part of the
    box that is within MARGIN of the patch.
    """

    ROUTINE, OPERANDS, TABLE, CALL, TOTALS = range(5)
    LO, HI, SKEW, MARGIN, SIZE = 5, 8, 11, 14, 17


class TileRow:
    """A tile runs the entries from FIRST up to END on each patch. CLAIM is the last epoch in which a thread took it.

    PROGRESS is the sweep's BASE + patch × ENTRY_COUNT + next entry. It only grows, so nobody has to reset it.
    """

    LO, HI, FOLLOWS, FIRST, END, TOTALS = 0, 3, 6, 7, 8, 9
    PROGRESS, CLAIM, SIZE = LINE, LINE + 1, 2 * LINE


class TurnRow:
    """What a thread takes at once: the waves from FIRST up to END of the tile at the address TILE."""

    TILE, FIRST, END, SIZE = range(4)


class ThreadRow:
    """BUSY is the address of an array with the nanoseconds that the thread has worked for each account."""

    SCRATCH, BUSY, SIZE = range(3)


class JobRow:
    """What a thread is asked to do. ACCOUNTS is the address of each call's place in BUSY, or 0 to time nothing.

    Each worker has a row, with its STATE and the two ends of the pipe that it sleeps on.
    """

    STATE, SWEEP, FRAME, ACCOUNTS, DEADLINE, EPOCH, BASE, WAKE_READER, WAKE_WRITER = range(9)
    SIZE = LINE


IDLE, OFFERED, WORKING, ASLEEP = range(4)


class TeamRow:
    """WORKERS is the address of a JobRow for each thread. The first, which would be the leader's, is not used."""

    WORKERS, WORKER_COUNT, STOP = range(3)
    IS_LED, SIZE = LINE, 2 * LINE


#: A waiting thread spins, then yields its core, and then sleeps. The yielding outlasts the Python between two rounds.
_SPIN_TIME, _YIELD_TIME, _NAP = 30_000, 2_000_000, 50_000


def _back_off(code: FunctionBuilder, target: Target, waited: Word) -> None:
    """Pause in a loop that has waited for another thread for so many nanoseconds."""
    spin(code, target)
    with code.when(waited > _YIELD_TIME):
        nap(code, _NAP)
    with code.when(waited > _SPIN_TIME):
        call(code, "sched_yield")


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


def _patch(code: FunctionBuilder, sweep: Word, tile: Word, number: Word) -> Corners:
    """The points of a tile's patch, in skewed coordinates. Patches are numbered through all the waves."""
    lo, hi = tile.vector(TileRow.LO), tile.vector(TileRow.HI)
    depth, patches, width = (sweep[k] for k in (SweepRow.DEPTH, SweepRow.PATCHES, SweepRow.PATCH_WIDTH))
    front, left = lo[0] + number // patches * depth, (lo[2] & -ALIGNMENT) + number % patches * width
    back, right = code.least(front + depth, hi[0]), code.least(left + width, hi[2])
    return [front, lo[1], code.most(left, lo[2])], [back, hi[1], right]


def _run_entry(code: FunctionBuilder, job: Word, tile: Word, entry: Word, patch: Corners, scratch: Word) -> Word:
    """Run an entry on its points in one patch of a tile. Returns whether it has any."""
    (patch_lo, patch_hi), skew, margin = patch, entry.vector(EntryRow.SKEW), entry.vector(EntryRow.MARGIN)
    lo = [code.most(patch_lo[a] - skew[a] - margin[a], entry[EntryRow.LO + a]) for a in range(3)]
    hi = [code.least(patch_hi[a] - skew[a] + margin[a], entry[EntryRow.HI + a]) for a in range(3)]
    has_points = (lo[0] < hi[0]) & (lo[1] < hi[1]) & (lo[2] < hi[2])
    with code.when(has_points):
        operands, totals = job[JobRow.FRAME] + entry[EntryRow.OPERANDS], tile[TileRow.TOTALS] + entry[EntryRow.TOTALS]
        code.call_address(entry[EntryRow.ROUTINE], operands, entry[EntryRow.TABLE], scratch, totals, *lo, *hi)
    return has_points


def _run_turn(
    code: FunctionBuilder, target: Target, job: Word, turn: Word, thread_row: Word, pause_if: Callable[[Word], None]
) -> None:
    sweep, base, deadline, accounts = (job[k] for k in (JobRow.SWEEP, JobRow.BASE, JobRow.DEADLINE, JobRow.ACCOUNTS))
    tile, count, patches = turn[TurnRow.TILE], sweep[SweepRow.ENTRY_COUNT], sweep[SweepRow.PATCHES]
    begin, end = (turn[k] * patches * count for k in (TurnRow.FIRST, TurnRow.END))
    last, skipped = tile[TileRow.END] - 1, count - (tile[TileRow.END] - tile[TileRow.FIRST])
    is_timed, clock = (accounts != 0) | (deadline < NEVER), code.variable(0)
    cleared = code.variable(code.choose(tile[TileRow.FOLLOWS] != 0, 0, end))
    with code.when(accounts != 0):
        clock.set(now(code))

    def wait_until(is_ready: Callable[[], Word]) -> None:
        since = now(code)
        with code.forever() as go_if:
            go_if(is_ready())
            _back_off(code, target, clock - since)
            clock.set(now(code))
            pause_if(clock > deadline)

    def leader_has_passed(position: Word) -> Word:
        """A wave's first patch lies beside the last one of the tile before, so that tile must be so much further."""
        reached = tile.acquire(TileRow.PROGRESS - TileRow.SIZE) - base
        cleared.set(code.choose(reached >= end, end, reached - (patches - 1) * count))
        return cleared > position

    with code.when(begin > 0):  # Another thread may still be on the tile's wave before.
        wait_until(lambda: tile.acquire(TileRow.PROGRESS) - base >= begin)
    with code.when(tile.acquire(TileRow.PROGRESS) < base):
        with code.loop(0, sweep[SweepRow.TOTAL_COUNT]) as k:
            tile[TileRow.TOTALS][k] = sweep[SweepRow.IDENTITIES][k]
        tile.release(TileRow.PROGRESS, base + tile[TileRow.FIRST])
    with code.forever() as leave_if:
        start = tile.acquire(TileRow.PROGRESS) - base
        leave_if(start >= end)
        patch, first = _patch(code, sweep, tile, start // count), start - start % count
        with code.loop(start % count, last + 1) as number:
            with code.when(cleared <= (position := first + number)):
                wait_until(lambda: leader_has_passed(position))
            entry = sweep[SweepRow.ENTRIES] + number * (8 * EntryRow.SIZE)
            has_points = _run_entry(code, job, tile, entry, patch, thread_row[ThreadRow.SCRATCH])
            tile.release(TileRow.PROGRESS, base + position + 1 + code.choose(number == last, skipped, 0))
            with code.when(has_points & is_timed):
                time = now(code)
                with code.when(accounts != 0):
                    busy, account = thread_row[ThreadRow.BUSY], accounts[entry[EntryRow.CALL]]
                    busy[account] = busy[account] + (time - clock)
                clock.set(time)
                pause_if(time > deadline)


def _work(module: ir.Module, target: Target) -> None:
    """work(job, thread): run tiles until none is left or the deadline has passed."""
    code = FunctionBuilder(module, "work", 2)
    job, thread = code.arguments
    sweep, epoch = job[JobRow.SWEEP], job[JobRow.EPOCH]
    thread_row, turns = sweep[SweepRow.THREADS] + thread * (8 * ThreadRow.SIZE), sweep[SweepRow.TURN_COUNT]
    is_ordered, first = sweep[SweepRow.IS_ORDERED] != 0, thread * turns // sweep[SweepRow.THREAD_COUNT]
    mode, number = _swap_float_mode(code, target), code.variable(-1)
    with code.forever() as stop_if:
        number.set(number + 1)
        with code.when(is_ordered):
            number.set(sweep.atomic("add", SweepRow.NEXT, 1))
        stop_if(number >= turns)
        turn = sweep[SweepRow.TURNS] + code.choose(is_ordered, number, (first + number) % turns) * (8 * TurnRow.SIZE)
        tile, is_mine = turn[TurnRow.TILE], code.variable(sweep[SweepRow.IS_ORDERED])
        with code.when(is_mine == 0), code.when(tile.acquire(TileRow.CLAIM) != epoch):
            is_mine.set(code.choose(tile.atomic("xchg", TileRow.CLAIM, epoch) != epoch, 1, 0))
        with code.when(is_mine != 0):
            _run_turn(code, target, job, turn, thread_row, stop_if)
    with code.when(number < turns):
        sweep.atomic("min", SweepRow.UNFINISHED, number)
        sweep.release(SweepRow.IS_PAUSED, 1)
    _swap_float_mode(code, target, mode)
    code.finish()


def _lead(module: ir.Module, target: Target) -> None:
    """lead(team, sweep, frame, accounts, deadline): start a sweep, or resume it if it is paused.

    While another Python thread leads the team, this one works alone.
    """
    code = FunctionBuilder(module, "lead", 5)
    team, sweep, frame, accounts, deadline = code.arguments
    resumes, epoch = sweep[SweepRow.IS_PAUSED] != 0, sweep[SweepRow.EPOCH] + 1
    base = sweep[SweepRow.BASE] + code.choose(resumes, 0, sweep[SweepRow.SPAN])
    sweep[SweepRow.BASE], sweep[SweepRow.EPOCH], sweep[SweepRow.IS_PAUSED] = base, epoch, 0
    sweep[SweepRow.NEXT] = code.choose(resumes, sweep[SweepRow.UNFINISHED], 0)
    sweep[SweepRow.UNFINISHED] = sweep[SweepRow.TURN_COUNT]

    def describe(job: Word) -> None:
        for column, value in enumerate((sweep, frame, accounts, deadline, epoch, base), JobRow.SWEEP):
            job[column] = value

    members, workers = code.variable(0), team[TeamRow.WORKERS]
    with code.when(sweep[SweepRow.THREAD_COUNT] > 1), code.when(team.atomic("xchg", TeamRow.IS_LED, 1) == 0):
        members.set(code.least(sweep[SweepRow.THREAD_COUNT], team.acquire(TeamRow.WORKER_COUNT) + 1))
    with code.loop(1, members) as thread:
        describe(job := workers + thread * (8 * JobRow.SIZE))
        with code.when(job.atomic("xchg", JobRow.STATE, OFFERED) == ASLEEP):
            call(code, "write", job[JobRow.WAKE_WRITER], job, 1)  # Any byte wakes it.
    describe(job := stack_words(code, JobRow.SIZE))
    call(code, "work", job, 0)
    with code.loop(1, members) as thread:
        job = workers + thread * (8 * JobRow.SIZE)
        with code.when(job.acquire(JobRow.STATE) == OFFERED):
            replace_if(job, JobRow.STATE, OFFERED, IDLE)
        with code.when(job.acquire(JobRow.STATE) == WORKING):
            since = now(code)
            with code.forever() as leave_if:
                leave_if(job.acquire(JobRow.STATE) != WORKING)
                _back_off(code, target, now(code) - since)
    with code.when(members > 0):
        team.release(TeamRow.IS_LED, 0)
    code.finish()


def _serve(module: ir.Module, target: Target) -> None:
    """serve(team, thread): a worker's loop. It takes each job that it is offered, and sleeps on a pipe when idle."""
    code = FunctionBuilder(module, "serve", 2)
    team, thread = code.arguments
    job, idle_since = team[TeamRow.WORKERS] + thread * (8 * JobRow.SIZE), code.variable(now(code))
    with code.forever() as stop_if:
        stop_if(team.acquire(TeamRow.STOP) != 0)
        with code.when(job.acquire(JobRow.STATE) == OFFERED):
            with code.when(replace_if(job, JobRow.STATE, OFFERED, WORKING) == OFFERED):
                call(code, "work", job, thread)
                job.release(JobRow.STATE, IDLE)
            idle_since.set(now(code))
        waited = now(code) - idle_since
        _back_off(code, target, code.least(waited, _YIELD_TIME))
        with code.when(waited > _YIELD_TIME), code.when(replace_if(job, JobRow.STATE, IDLE, ASLEEP) != OFFERED):
            call(code, "read", job[JobRow.WAKE_READER], stack_words(code, 1), 1)
            idle_since.set(now(code))
    code.finish()


def add_functions(module: ir.Module, target: Target) -> None:
    for function in (_work, _lead, _serve):
        function(module, target)
