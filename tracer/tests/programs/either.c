/* either left|right: works for a quarter of a second in one of two functions that have one shape.
 * With -DSWAPPED they change places, which changes the size of nothing. */
#include <time.h>

const char secret[] = "a constant that only the file has";

#define MIXER(name, odd)                                    \
    __attribute__((noinline)) unsigned name(unsigned x) {   \
        for (int round = 0; round < 50000; round++) {       \
            if (x & 16) {                                   \
                x = x * odd + 3;                            \
                __asm__ volatile("");                       \
            } else {                                        \
                x = (x >> 2) ^ round;                       \
            }                                               \
        }                                                   \
        return x;                                           \
    }

#ifdef SWAPPED
MIXER(right, 70001)
MIXER(left, 50021)
#else
MIXER(left, 50021)
MIXER(right, 70001)
#endif

int main(int argc, char **argv) {
    unsigned x = argc;
    while (clock() < CLOCKS_PER_SEC / 4)
        x = argv[1][0] == 'l' ? left(x) : right(x);
    return x == 5 && argc == 5;
}
