// The sparse product for a GPU: see `Operands` in processor.py. `real`, `word`, `offset`, THREADS and LANES are
// defined ahead of this text.
//
// A block has THREADS rows. LANES neighbouring threads share a row, so that they read its entries together. Their
// sums meet in shared memory, in a fixed order and with no atomics. Each block leaves its part of the total in totals[block].
extern "C" __global__ void __launch_bounds__(THREADS) product(
    const word* starts, const offset* offsets, const real* values, const word* places,
    const real* source, real* target, const real* weights, double* totals, word rows
) {
    extern __shared__ double dynamic[];
    const int thread = threadIdx.x, lane = thread % LANES, at_once = THREADS / LANES;
    const word begin = (word)blockIdx.x * THREADS;
    for (int turn = 0; turn < LANES; ++turn) {
        const word row = begin + turn * at_once + thread / LANES;
        real sum = 0;
        if (row < rows)
            for (word k = starts[row] + lane, end = starts[row + 1]; k < end; k += LANES)
                sum += __ldg(values + k) * __ldg(source + row + __ldg(offsets + k));
        dynamic[turn * THREADS + thread] = sum;
    }
    __syncthreads();

    // Now each thread has a whole row, so that the results are written together too.
    const word row = begin + thread;
    double total = 0;
    if (row < rows) {
        double sum = 0;
        for (int k = 0; k < LANES; ++k) sum += dynamic[thread * LANES + (thread + k) % LANES];
        const word place = places ? places[row] : row;
        target[place] = places ? target[place] + (real)sum : (real)sum;
        if (weights) total = weights[place] * (double)(real)sum;
    }
    if (!weights) return;
    __syncthreads();
    dynamic[thread] = total;
    for (int half = THREADS / 2; half; half /= 2) {
        __syncthreads();
        if (thread < half) dynamic[thread] += dynamic[thread + half];
    }
    if (!thread) totals[blockIdx.x] = dynamic[0];
}
