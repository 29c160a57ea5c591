// Runs several kinds of branch on random data or, with an argument, on the same data in sorted order,
// where a CPU predicts nearly all of them. It prints the time of each.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define KEEP asm volatile("" : "+r"(sum))
#define KIND(name, body) \
    __attribute__((noinline)) static long name(long sum) { \
        for (long i = 0; i < COUNT; i++) { unsigned byte = bytes[i]; body; } \
        return sum; \
    }
enum { COUNT = 1 << 20, ROUNDS = 150 };
static unsigned char bytes[COUNT];

__attribute__((noinline)) static long add(long sum) { return sum + 1; }
__attribute__((noinline)) static long flip(long sum) { return ~sum; }
__attribute__((noinline)) static long twice(long sum) { return 2 * sum; }
__attribute__((noinline)) static long halve(long sum) { return sum >> 1; }
static long (*const volatile targets[])(long) = {add, flip, twice, halve};

KIND(coin, if (byte < 128) { sum += i; KEEP; })
KIND(one_in_five, if (byte < 51) { sum += i; KEEP; })
KIND(one_in_twenty, if (byte < 13) { sum += i; KEEP; })
KIND(four_targets, sum = targets[byte / 64](sum))
KIND(short_loop, for (unsigned j = 0; j <= byte / 32; j++) { sum += j; KEEP; })
KIND(pattern, if (i % 3) { sum += byte; KEEP; })
KIND(fixed_loop, if (i % 8 == 0) for (int j = 0; j < 40; j++) { sum += byte; KEEP; })

#define NAMED(name) {#name, name}
static struct { const char *name; long (*run)(long); double seconds; } kinds[] = {
    NAMED(coin), NAMED(one_in_five), NAMED(one_in_twenty), NAMED(four_targets),
    NAMED(short_loop), NAMED(pattern), NAMED(fixed_loop),
};

int main(int argc, char **argv) {
    for (long i = 0; i < COUNT; i++) bytes[i] = argc > 1 ? i * 256 / COUNT : random();
    for (int round = 0; round < ROUNDS; round++)
        for (int kind = 0; kind < sizeof kinds / sizeof *kinds; kind++) {
            clock_t start = clock();
            kinds[kind].run(round);
            kinds[kind].seconds += (double)(clock() - start) / CLOCKS_PER_SEC;
        }
    for (int kind = 0; kind < sizeof kinds / sizeof *kinds; kind++) printf("%s %f\n", kinds[kind].name, kinds[kind].seconds);
}
