// A loop whose branch goes to `often` seven times in eight. With -DLIBRARY it is only the loop, with
// -DCALLER only main, and with neither both.
#include <stdio.h>

unsigned long churn(unsigned long rounds);

#ifndef CALLER
static volatile unsigned long sink;

__attribute__((noinline)) static void often(unsigned long x) { sink += x; }

__attribute__((noinline)) static void seldom(unsigned long x) { sink ^= x; }

__attribute__((noinline)) unsigned long churn(unsigned long rounds) {
    for (unsigned long i = 0; i < rounds; i++) {
        if (i % 8 == 0)
            seldom(i);
        else
            often(i);
    }
    return sink;
}
#endif

#ifndef LIBRARY
#ifndef ROUNDS
#define ROUNDS 64
#endif
static volatile unsigned long rounds = ROUNDS;

int main(void) {
    unsigned long sum = 0;
    for (int i = 0; i < 1000000; i++) sum += churn(rounds);
    printf("%lu\n", sum);
}
#endif
