"""The time and memory of `tricore analyze`, as a whole process, on generated records of 16 ranks."""

from time import perf_counter

from tests import constructed, jobs

COMMAND = """
import sys
from benchmarks.peers.peak_memory import peak_megabytes
from tricore.commands.main import main
main(["analyze", sys.argv[1]])
print(peak_megabytes() / 1024)
"""


def test_ten_million_events(benchmark, figure, tmp_path):
    events = {
        name: constructed.generate(tmp_path / name, 16, steps) for name, steps in (("half", 11_200), ("whole", 22_400))
    }
    seconds, memory = {name: [] for name in events}, {}

    def turn():
        for name in events:
            start, lines = perf_counter(), jobs.python("-c", COMMAND, tmp_path / name).stdout.splitlines()
            seconds[name].append(perf_counter() - start)
            memory[name] = float(lines[-1])
            assert "rank 1 in 'physics'" in lines[3]

    benchmark.pedantic(turn, rounds=3)
    figure(f"{events['whole']:,} events, s", seconds["whole"], "under 10")
    figure(f"{events['whole']:,} events, GiB", [memory["whole"]], "under 2")
    figure(
        "against half as many, times as long",
        [a / b for a, b in zip(seconds["whole"], seconds["half"], strict=True)],
        "2",
    )
