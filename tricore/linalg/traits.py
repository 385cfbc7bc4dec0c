"""What a sparse matrix's entries show at a glance of whether CG can solve with it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tricore.cluster.communicator import Communicator
from tricore.linalg.rows import Csr


class Asymmetry(NamedTuple):
    row: int
    column: int
    value: float
    mirrored: float


class Traits(NamedTuple):
    """Each flaw is the first of its kind, or None."""

    asymmetry: Asymmetry | None
    empty_row: int | None
    zero_on_diagonal: int | None
    diagonal: tuple[float, float]
    """Its lowest and highest entries."""


def traits(own: Mapping[int, Csr], cuts: Sequence[int], ranks: Communicator) -> Traits:
    """Of the whole matrix, given this rank's blocks. It is collective."""
    diagonal, first = own[ranks.rank].diagonal(), cuts[ranks.rank]
    zeros = np.flatnonzero(diagonal == 0)
    empty = zeros[sum(abs(block[zeros]).sum(axis=1) for block in own.values()) == 0]
    flaws = _asymmetry(own, cuts, ranks), *(first + int(rows[0]) if len(rows) else None for rows in (empty, zeros))
    *found, lowest, highest = zip(
        *ranks.collect((*flaws, diagonal.min(initial=np.inf), diagonal.max(initial=-np.inf))), strict=True
    )
    asymmetry, empty_row, zero = (next((flaw for flaw in kind if flaw is not None), None) for kind in found)
    return Traits(asymmetry, empty_row, zero, (float(min(lowest)), float(max(highest))))


def _asymmetry(own: Mapping[int, Csr], cuts: Sequence[int], ranks: Communicator) -> Asymmetry | None:
    """This rank's first entry that differs from its mirror image by more than rounding."""
    local, found = own[ranks.rank], []
    epsilon, diagonal = np.finfo(local.dtype).eps, abs(local.diagonal())
    sent = [own[peer].tocoo() if peer in own and peer != ranks.rank else None for peer in range(ranks.size)]
    for peer, theirs in enumerate(ranks.trade(sent)):
        theirs = local if peer == ranks.rank else theirs
        if theirs is None and peer not in own:
            continue
        nothing = sparse.csr_array((len(diagonal), cuts[peer + 1] - cuts[peer]), dtype=local.dtype)
        block, mirror = own.get(peer, nothing), nothing if theirs is None else theirs.T.tocsr()
        difference = (block - mirror).tocoo()
        if difference.nnz:
            i, j = difference.coords
            # The second term lets by what is left where the terms of an assembled entry cancel.
            allowed = np.sqrt(epsilon) * abs(block[i, j]) + 8 * epsilon * diagonal[i]
            for k in np.flatnonzero(abs(difference.data) > allowed)[:1]:
                values = float(block[i[k], j[k]]), float(mirror[i[k], j[k]])
                found.append(Asymmetry(cuts[ranks.rank] + int(i[k]), cuts[peer] + int(j[k]), *values))
    return min(found, default=None)
