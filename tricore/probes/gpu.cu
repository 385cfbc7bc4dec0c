// A card's peak arithmetic. `real` and `word` are defined ahead of this text.

extern "C" __global__ void multiply_adds(real* results, word repeats) {
    const real factor = (real)1e-3 * (real)(threadIdx.x % 7);
    real chains[CHAINS];
    #pragma unroll
    for (int k = 0; k < CHAINS; ++k) chains[k] = (real)k;
    for (word turn = 0; turn < repeats; ++turn) {
        #pragma unroll
        for (int k = 0; k < CHAINS * UNROLL; ++k) chains[k % CHAINS] = FMA(chains[k % CHAINS], factor, factor);
    }
    real total = 0;
    #pragma unroll
    for (int k = 0; k < CHAINS; ++k) total += chains[k];
    results[(word)blockIdx.x * blockDim.x + threadIdx.x] = total;
}
