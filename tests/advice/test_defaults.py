"""Every bundled rule at its default thresholds, on constructed records, so that the machine's load cannot matter.

Each function writes a run of one second with a fault that costs a known time, or the same run repaired.
"""

import pytest

from tests import constructed
from tests.advice.test_constructed import report
from tricore_instrumentation import advise, load_rules


def pair(each_pass, passes):
    """Two ranks. `each_pass` gets a rank, and the milliseconds at which the pass starts and ends."""
    ranks, length = constructed.ranks(2), 1000 / passes
    for rank in ranks:
        for count in range(passes):
            each_pass(rank, count * length, (count + 1) * length)
    return ranks


def one_kernel(compiled, **facts):
    [rank] = constructed.ranks(1)
    rank.facts |= {"kernels": [compiled], **facts}
    rank.work("sweep", 1000, "compute", flops=10**9, bytes=10**10)
    return [rank]


def blocking_communication(is_faulty):
    def each_pass(rank, start, end):
        rank.work("cells", start + (50 if is_faulty else 99))
        (rank.send if rank.rank else rank.receive)(1 - rank.rank, end, size=10**6)

    return pair(each_pass, 10)


def exposed_communication(is_faulty):
    def each_pass(rank, start, end):
        rank.work("cells", start + (50 if is_faulty else 99))
        now, peer = rank.now / constructed.MS, 1 - rank.rank
        requests = rank.receive(peer, now + 0.001, 10**6, blocks=False) + rank.send(peer, now + 0.002, 10**6, 0, False)
        rank.wait(requests, end)

    return pair(each_pass, 10)


def load_imbalance(is_faulty):
    def each_pass(rank, start, end):
        rank.work("cells", start + (49.9 if is_faulty and rank.rank else 99.9))
        rank.collective("Barrier", end)

    return pair(each_pass, 10)


def small_messages(is_faulty):
    def each_pass(rank, start, end):
        rank.work("cells", end - 0.5)
        (rank.send if rank.rank else rank.receive)(1 - rank.rank, end, size=8 if is_faulty else 800)

    return pair(each_pass, 1000 if is_faulty else 10)


def frequent_collectives(is_faulty):
    def each_pass(rank, start, end):
        rank.work("cells", end - 0.5)
        rank.collective("Allreduce", end)

    return pair(each_pass, 1000 if is_faulty else 10)


def hand_packing(is_faulty):
    def each_pass(rank, start, end):
        rank.work("cells", start + (79 if is_faulty else 98.9))
        rank.work("pack_halo", start + 99, "function")
        (rank.send if rank.rank else rank.receive)(1 - rank.rank, end, size=10**6)

    return pair(each_pass, 10)


def storage_order(is_faulty):
    return one_kernel(report(stride=3 if is_faulty else 1, used=1))


def division_stalls(is_faulty):
    [rank] = one_kernel(report(divisions=8 * is_faulty))
    rank.totals[1][2] = 2 * 10**8  # So many points keep the divider busy for two thirds of the second.
    return [rank]


def unroll_factor(is_faulty):
    compiled = report(spills=40 * is_faulty)
    compiled["transformations"]["unroll"] = {"factor": 8 if is_faulty else 1}
    return one_kernel(compiled)


def unbatched_loop(is_faulty):
    return one_kernel(report(), unbatched=[[["sweep", "", 0], ["heat.py", 9], 10, 10**9]] * is_faulty)


def python_overhead(is_faulty):
    [rank] = constructed.ranks(1)
    rank.work("cells", 1000)
    rank.facts["interpreting"] = [[["cells"], "heat.py", 9, 0.8 if is_faulty else 0.05]]
    return [rank]


def slow_io(is_faulty):
    [rank] = constructed.ranks(1)
    rank.work("cells", 500 if is_faulty else 999)
    for count in range(500 if is_faulty else 1):
        rank.write("rows.h5", 501 + count if is_faulty else 1000, 1000 if is_faulty else 500_000)
    return [rank]


def host_device_copies(is_faulty):
    [rank] = constructed.ranks(1)
    rank.facts["layout"] = {"device": "cuda"}
    for start in range(0, 1000, 20):
        rank.work("sweep", start + (10 if is_faulty else 20), "compute")
        if is_faulty:
            rank.work("copy down", start + 20, "copy", bytes=10**7)
    return [rank]


def threads_on(threads, cpus):
    machine = {"host": "nowhere", "cpus": 4}
    return one_kernel(report(), machine=machine, affinity=list(range(cpus)), layout={"threads": threads})


def oversubscription(is_faulty):
    return threads_on(8 if is_faulty else 4, cpus=4)


def bad_binding(is_faulty):
    return threads_on(4, cpus=1 if is_faulty else 4)


#: The seconds that each fault costs the mean rank; or None, where the rule can only estimate them.
COSTS = {
    blocking_communication: 0.5,
    exposed_communication: 0.5,
    load_imbalance: 0.25,
    small_messages: 0.5,
    frequent_collectives: 0.5,
    hand_packing: 0.2,
    storage_order: None,
    division_stalls: 2 / 3,
    unroll_factor: None,
    unbatched_loop: None,
    python_overhead: 0.8,
    slow_io: 0.5,
    host_device_copies: 0.5,
    oversubscription: 0.5,
    bad_binding: 0.75,
}


def rule_of(program):
    return program.__name__.replace("_", "-")


@pytest.mark.parametrize("program", COSTS, ids=rule_of)
def test_a_fault_is_the_only_finding_and_its_repair_has_none(tmp_path, program):
    findings = advise(constructed.stored(tmp_path / "faulty", program(is_faulty=True))).findings
    assert {finding.rule for finding in findings} == {rule_of(program)}
    if COSTS[program]:
        assert sum(finding.seconds for finding in findings) == pytest.approx(COSTS[program], rel=0.01)
    assert advise(constructed.stored(tmp_path / "repaired", program(is_faulty=False))).findings == []


def test_no_bundled_rule_is_left_out():
    assert set(map(rule_of, COSTS)) == set(load_rules().rules)
