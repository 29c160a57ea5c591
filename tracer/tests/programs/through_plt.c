/* Spends its time calling a function of libc, so that many of its ranges lie in a PLT stub. */
#include <stdlib.h>
#include <time.h>

int main(void) {
    int (*volatile by_pointer)(int) = abs;
    unsigned sum = 0;
    while (clock() < CLOCKS_PER_SEC / 5)
        for (int round = 0; round < 100000; round++) sum += labs(round) + abs(round) + by_pointer(round);
    return sum == 1;
}
