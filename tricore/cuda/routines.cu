// The small kernels beside stencils: copies for halos, and sources and receivers.
// `real`, `word` and the columns of the tables are defined ahead of this text, from tricore/device/routine_tables.py.

__device__ inline word dot(word x, word y, word z, const word* strides) {
    return x * strides[0] + y * strides[1] + z * strides[2];
}

// Each row of the table is a piece: a CopyRow, the place of its field in the frame, and its shape.
// `share` blocks work on each.
extern "C" __global__ void copy(const word* frame, const word* table, word share) {
    const word* row = table + blockIdx.x / share * (CopyRow_SIZE + 4);
    const word field = frame[row[CopyRow_SIZE]];
    const word to = row[CopyRow_TO] + field * row[CopyRow_TO_IN_FIELD];
    const word from = row[CopyRow_FROM] + field * row[CopyRow_FROM_IN_FIELD];
    const word itemsize = row[CopyRow_ITEMSIZE];
    const word nx = row[CopyRow_SIZE + 1], ny = row[CopyRow_SIZE + 2], nz = row[CopyRow_SIZE + 3];
    for (word i = blockIdx.x % share * blockDim.x + threadIdx.x; i < nx * ny * nz; i += share * blockDim.x) {
        const word line = i / nz, z = i - line * nz, x = line / ny, y = line - x * ny;
        const word target = to + dot(x, y, z, row + CopyRow_TO + 1), source = from + dot(x, y, z, row + CopyRow_FROM + 1);
        if (itemsize == 8) *(word*)target = *(const word*)source;
        else if (itemsize == 4) *(int*)target = *(const int*)source;
        else *(char*)target = *(const char*)source;
    }
}

__device__ inline double weight(const word* stamp, int axis, word index) {
    return ((const double*)stamp)[StampRow_WEIGHTS + axis * TAPS + index - stamp[StampRow_LO + axis]];
}

__device__ inline real* place(word field, const word* strides, word x, word y, word z) {
    return (real*)(field + strides[0] + dot(x, y, z, strides + 1));
}

// A block for each patch from `begin` on, and a thread for each of its points: see injection.py.
// The operands are the values, the field and the scale.
extern "C" __global__ void inject(
    const word* operands, const word* table, const word* patches, word begin, word y0, word z0, word y1, word z1
) {
    const word* patch = patches + (begin + blockIdx.x) * PatchRow_SIZE;
    const word* corner = patch + PatchRow_CORNER;
    const word x = corner[0], y = corner[1] + threadIdx.x / TAPS, z = corner[2] + threadIdx.x % TAPS;
    if (y < y0 || y >= y1 || z < z0 || z >= z1) return;
    real* const target = place(operands[1], table + PointsRow_FIELD, x, y, z);
    for (word member = patch[PatchRow_MEMBERS]; member < patch[PatchRow_SIZE + PatchRow_MEMBERS]; ++member) {
        const word* stamp = table + patches[member];
        const word *lo = stamp + StampRow_LO, *hi = stamp + StampRow_HI;
        if (y < lo[1] || y >= hi[1] || z < lo[2] || z >= hi[2]) continue;
        double term = ((const real*)operands[0])[stamp[StampRow_POINT]];
        if (table[PointsRow_SCALED]) term *= *place(operands[2], table + PointsRow_SCALE, x, y, z);
        *target = *target + term * weight(stamp, 0, x) * weight(stamp, 1, y) * weight(stamp, 2, z);
    }
}

// A thread for each stamp, among the members from `begin` up to `end`. It sums in the order that the CPU does.
extern "C" __global__ void record(
    const word* operands, const word* table, word begin, word end, word y0, word z0, word y1, word z1
) {
    const word member = begin + (word)blockIdx.x * blockDim.x + threadIdx.x;
    if (member >= end) return;
    const word* stamp = table + table[table[PointsRow_MEMBERS] + member];
    const word *lo = stamp + StampRow_LO, *hi = stamp + StampRow_HI, *anchor = stamp + StampRow_ANCHOR;
    if (anchor[1] < y0 || anchor[1] >= y1 || anchor[2] < z0 || anchor[2] >= z1) return;
    double total = ((const double*)stamp)[StampRow_CONSTANT];
    for (word z = lo[2]; z < hi[2]; ++z) {
        double column = 0;
        for (word x = lo[0]; x < hi[0]; ++x)
            for (word y = lo[1]; y < hi[1]; ++y)
                column += weight(stamp, 0, x) * weight(stamp, 1, y)
                    * *place(operands[1], table + PointsRow_FIELD, x, y, z);
        total += weight(stamp, 2, z) * column;
    }
    ((real*)operands[0])[stamp[StampRow_POINT]] = total;
}
