"""Count every instruction of an executable with Valgrind's Callgrind, where sampling is forbidden or too coarse."""

import re
from collections import Counter, defaultdict

from iced_x86 import Decoder

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.experiments.command_line import Invocation, RunFailed
from tricore_instrumentation.experiments.runner import Runner
from tricore_instrumentation.profile.attribution import CostTable
from tricore_instrumentation.profile.costs import Cost
from tricore_instrumentation.profile.sampling.tracee import SETUP, WAITING, part_of
from tricore_instrumentation.profile.x86.elf import binary
from tricore_instrumentation.profile.x86.micro_ops import mix_of

_OPTIONS = (
    *("--tool=callgrind", "--quiet", "--trace-children=yes", "--skip-plt=no"),
    *("--dump-instr=yes", "--dump-line=no", "--compress-pos=no", "--compress-strings=no"),
)
#: Matches an object file, or an instruction's address and count. The inclusive cost after a call is skipped.
_ENTRY = re.compile(r"^ob=(.*)|^calls=.*\n.*|^0x(\w+) (\d+)", re.M)


def count(invocation: Invocation, runner: Runner) -> tuple[CostTable, float]:
    """Returns the costs by function, and the share of instructions that are in no file and so cannot be decoded."""
    folder = runner.folder(invocation)
    output = str(folder / "callgrind").replace("%", "%%")
    valgrind = ("valgrind", *_OPTIONS, f"--callgrind-out-file={output}.%p")
    program = invocation.program and len(valgrind) + invocation.program
    try:
        runner.run(Invocation((*valgrind, *invocation.words), f"valgrind {invocation.name}", program), {})
    except RunFailed as error:
        if "SIGILL" not in str(error):
            raise
        raise TricoreError(
            "The program has instructions that Valgrind cannot run, such as those of AVX-512. "
            "Build it with -mno-avx512f, or take --method sample."
        ) from None
    counts, file = Counter[tuple[str, int]](), ""
    for path in folder.glob("callgrind.*"):
        text = path.read_text(errors="surrogateescape")
        if (command := re.search(r"^cmd: *(\S+)", text, re.M)) and part_of(command[1]) != WAITING:  # Not a launcher.
            for name, address, times in _ENTRY.findall(text):
                file = name or file
                counts[file, int(address or "0", 16)] += int(times or 0)

    table: CostTable = defaultdict(Cost)
    unknown = 0
    for (file, address), times in (+counts).items():
        if part_of(file) not in (WAITING, SETUP):
            if code := binary(file).code(address, 15):
                table[(binary(file).function(address),), ""].counted += times * mix_of([Decoder(64, code).decode()])
            else:
                unknown += times
    return table, unknown / max(counts.total(), 1)
