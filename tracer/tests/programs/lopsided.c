// lopsided ROUNDS: a loop whose hints are all wrong, so that the compiler lays it out badly.
#include <stdio.h>
#include <stdlib.h>

static volatile unsigned long sink;

__attribute__((noinline)) unsigned long churn(unsigned long rounds) {
    for (unsigned long i = 0; i < rounds; i++) {
        if (__builtin_expect(i % 16 != 0, 0)) sink += i;
        if (__builtin_expect(i % 32 != 3, 0)) sink ^= i;
        if (__builtin_expect(i % 64 != 5, 0)) sink *= 3;
    }
    return sink;
}

int main(int count, char **words) { printf("%lu\n", churn(atol(words[1]))); }
