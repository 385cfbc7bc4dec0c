// All that could go wrong for a thread that is led through a copy of its code. It prints what must not change.
#include <algorithm>
#include <cmath>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static thread_local unsigned long state;
static thread_local sigjmp_buf recovery;
static volatile int *forbidden;
static volatile sig_atomic_t ticks;
static int rounds;

static unsigned long next() { return state = state * 6364136223846793005 + 1442695040888963407; }
static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

__attribute__((noinline)) static long descend(long depth) {
    if (!depth) throw next() >> 40;
    return descend(depth - 1) + depth;
}

static void *work(void *seed) {
    state = (unsigned long)seed;
    auto code = (unsigned char *)mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int round = 0; round < rounds; round++) {
        int numbers[2000];
        for (int &number : numbers) number = next() >> 44;
        qsort(numbers, 2000, sizeof(int), compare);
        for (int number : numbers) switch (number % 7) {
            case 0: state += 1e6 * sin(number) + 1e6; break;
            case 1: state ^= number; break;
            case 2: state -= number / 3; break;
            case 3: state += strlen(strerror(number % 30)); break;
            case 4: state *= 3; break;
            case 5: next();
        }
        try { descend(round % 9); } catch (unsigned long thrown) { state += thrown; }
        if (round % 8 == 0 && !sigsetjmp(recovery, 1)) state += *forbidden;

        mprotect(code, 4096, PROT_READ | PROT_WRITE);  // Code that changes: mov eax, round; ret
        code[0] = 0xB8, memcpy(code + 1, &round, 4), code[5] = 0xC3;
        mprotect(code, 4096, PROT_READ | PROT_EXEC);
        for (int call = 0; call < 1000; call++) state += ((int (*)())code)();
    }
    return (void *)state;
}

int main(int, char **words) {
    rounds = atoi(words[1]);
    forbidden = (int *)mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, [](int) { siglongjmp(recovery, 1); });
    signal(SIGALRM, [](int) { ticks = 1; });
    itimerval often = {{0, 2000}, {0, 2000}};
    setitimer(ITIMER_REAL, &often, 0);
    if (!fork()) return (unsigned long)work((void *)3) % 251;

    pthread_t thread;
    void *theirs, *mine;
    int status;
    pthread_create(&thread, 0, work, (void *)2);
    mine = work((void *)1);
    pthread_join(thread, &theirs);
    wait(&status);
    FILE *results = fopen(words[2], "a");
    fprintf(results, "%p %p %d %d\n", mine, theirs, status, ticks);
    return fclose(results);
}
