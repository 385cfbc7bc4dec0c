/* Loops of known instructions, for as many rounds as the argument says. */
#include <stdlib.h>
#include <string.h>

#define LINES 4096
static _Alignas(64) double values[8 * LINES];

/* Each turn: 2 MemSIMD, 3 FpSIMD, 1 IntSIMD, 1 MemOps, 1 FpOps, 1 Moves, 1 Misc, 2 IntOps and 1 BrOps. */
__attribute__((noinline)) void streaming(void) {
    double *place = values;
    long turns = LINES;
    __asm__ volatile("1: addpd (%0), %%xmm0; mulpd %%xmm1, %%xmm2; sqrtpd %%xmm3, %%xmm3; movapd %%xmm0, 16(%0);"
                     "paddq %%xmm4, %%xmm5; addsd 32(%0), %%xmm6; mov %0, %%rdx; nop; add $64, %0; dec %1; jnz 1b"
                     : "+r"(place), "+r"(turns)::"rdx", "xmm0", "xmm2", "xmm3", "xmm5", "xmm6", "memory", "cc");
}

/* Each turn: 4 IntOps and 1 BrOps. */
__attribute__((noinline)) void multiplying(void) {
    long turns = LINES, product = 3;
    __asm__ volatile("1: imul %0, %0; imul %0, %0; imul %0, %0; dec %1; jnz 1b" : "+r"(product), "+r"(turns)::"cc");
}

int main(int count, char **words) {
    __asm__ volatile("xorps %xmm0, %xmm0; xorps %xmm1, %xmm1; xorps %xmm2, %xmm2; xorps %xmm3, %xmm3;"
                     "xorps %xmm6, %xmm6");
#ifdef BEYOND_VALGRIND
    if (getenv("LD_PRELOAD") && strstr(getenv("LD_PRELOAD"), "vgpreload")) __asm__("vaddpd %zmm0, %zmm0, %zmm0");
#endif
    for (long round = atol(words[1]); round; round--) {
        streaming();
        multiplying();
    }
    return 0;
}
