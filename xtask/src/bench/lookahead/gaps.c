// Measures the gaps in its own running: it times each of many equal pieces of work, and adds up
// the excess of those that something interrupted. Prints seconds: run, lost, CPU in all, and the
// 99.9th percentile and the longest of the gaps.
// No branch depends on the clock until the end, as that would cut traces short.
//
// `gaps tight` takes a branch every 3 instructions, and `gaps wide` every 15. `gaps vector`
// needs a retrace for nearly every sample.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <x86intrin.h>

enum { PIECES = 1 << 20 };
static uint32_t ticks[PIECES];
static uint64_t table[4096];

static void tight(void) {
    uint64_t rounds = 1500, sum = 0;
    asm volatile("1: add %0, %1; dec %0; jnz 1b" : "+r"(rounds), "+r"(sum));
}

// Sixty-four different blocks, so that no trace sees an instruction twice. Each has two loads from
// scattered lines, a store, a multiplication, a shift and a branch that is not taken.
static void wide(void) {
    static uint64_t state = 1;
    uint64_t rounds = 4;
    asm volatile("1:\n.rept 64\n"
                 "imul $1103515245, %1, %1; add $12345, %1; mov %1, %%rax; shr $20, %%rax\n"
                 "and $4095, %%eax; mov (%2,%%rax,8), %%rdx; xor $1365, %%eax\n"
                 "add (%2,%%rax,8), %%rdx; lea 1(%%rdx,%1), %%rdx; movzbl %%dl, %%edx\n"
                 "mov %%rdx, (%2,%%rax,8); cmp $256, %%edx; jae 2f; test %0, %0; jnz 2f; ud2\n"
                 "2:\n.endr\n dec %0; jnz 1b"
                 : "+r"(rounds), "+r"(state)
                 : "r"(table)
                 : "rax", "rdx", "memory");
}

// Searches, as memchr does, for a byte that stays in a vector register.
static void vector(void) {
    uint64_t left = 1024;
    asm volatile("pcmpeqb %%xmm0, %%xmm0\n"
                 "1: movdqu (%1,%0,8), %%xmm1; pcmpeqb %%xmm0, %%xmm1; pmovmskb %%xmm1, %%eax\n"
                 "test %%eax, %%eax; jnz 2f; dec %0; jnz 1b; 2:"
                 : "+r"(left)
                 : "r"(table)
                 : "rax", "xmm0", "xmm1");
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static int ascending(const void *a, const void *b) {
    return (*(uint32_t *)a > *(uint32_t *)b) - (*(uint32_t *)a < *(uint32_t *)b);
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "wide";
    void (*work)(void) = !strcmp(name, "tight") ? tight : !strcmp(name, "vector") ? vector : wide;
    memset(ticks, 1, sizeof ticks);
    double start = now();
    uint64_t first = __rdtsc(), last = first;
    for (int piece = 0; piece < PIECES; piece++) {
        work();
        uint64_t time = __rdtsc();
        ticks[piece] = time - last;
        last = time;
    }
    double tick = (now() - start) / (last - first);

    enum { SAMPLE = 1001 };
    uint32_t sorted[SAMPLE];
    for (int i = 0; i < SAMPLE; i++)
        sorted[i] = ticks[i * (PIECES / SAMPLE)];
    qsort(sorted, SAMPLE, sizeof *sorted, ascending);
    double usual = sorted[SAMPLE / 2] * tick, ran = 0, lost = 0;
    int gaps = 0;
    for (int piece = 0; piece < PIECES; piece++) {
        double took = ticks[piece] * tick;
        // A piece that took this long was descheduled, which is not the tracer's cost.
        if (took > 500e-6)
            continue;
        ran += took;
        if (took > usual + 2e-6)
            lost += took - usual, ticks[gaps++] = ticks[piece];
    }
    double cpu = (double)clock() / CLOCKS_PER_SEC;
    qsort(ticks, gaps, sizeof *ticks, ascending);
    fprintf(stderr, "gaps %f %f %f %f %f\n", ran, lost, cpu, ticks[gaps - 1 - gaps / 1000] * tick - usual,
            ticks[gaps - 1] * tick - usual);
}
