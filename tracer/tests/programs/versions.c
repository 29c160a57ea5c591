// Two versions of one program. With -DLATER all code and all lines move, and some behaviour changes.
#include <stdint.h>
#include <stdlib.h>

static uint64_t state = 1;
static volatile uint64_t sum;

#define KEPT __attribute__((noipa))

KEPT static unsigned random_byte(void) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 56;
}

#ifdef LATER
__asm__(".text; .skip 1232");
#define ITERATIONS 12
#define LIKELY(condition) __builtin_expect(condition, 0)
#line 100
#else
#define ITERATIONS 2
#define LIKELY(condition) __builtin_expect(condition, 1)
#endif

KEPT void search(int iterations) {
    do sum++;
    while (--iterations);
}

// The later version has a new branch and more lines before the two that stay as they were.
KEPT void edited(unsigned byte) {
#ifdef LATER
    if (byte == sum % 512) sum += 7;
#line 150
#endif
    if (byte < 32) sum++;
    if (byte & 1) sum += 2;
}

// The compiler lays the later version out the other way round, with the opposite condition.
KEPT void hinted(unsigned byte) {
    if (LIKELY(byte < 32))
        sum += 3;
    else
        sum ^= 5;
}

KEPT static void fast(void) { sum++; }
KEPT static void slow(void) { sum--; }
static void (*const paths[])(void) = {fast, slow};

KEPT void dispatch(unsigned byte) { paths[byte < 20 * ITERATIONS](); }
KEPT void steady_dispatch(unsigned byte) { paths[byte < 64](); }

#ifdef LATER
#define extra_work added
#else
#define extra_work removed
#endif

KEPT void extra_work(int iterations) {
    while (iterations--) sum = sum % 1000003 * 7;
}

int main(int argc, char **argv) {
    for (long rounds = atol(argv[1]); rounds > 0; rounds--) {
        search(ITERATIONS);
        edited(random_byte());
        hinted(random_byte());
        dispatch(random_byte());
        steady_dispatch(random_byte());
        extra_work(2);
    }
}
