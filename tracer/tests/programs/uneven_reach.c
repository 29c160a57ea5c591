/* Spends equal times in three ways, of which look-ahead can follow only the first. */
#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

static volatile unsigned sink;

__attribute__((noinline)) static void followed(void) {
    for (unsigned round = 0; round < 2000000; round++) sink += round;
}

/* Each round branches on the time stamp counter, which cannot be known in advance. */
__attribute__((noinline)) static void unforeseeable(void) {
    for (unsigned long end = __rdtsc() + 5000000; __rdtsc() < end;) sink++;
}

static void in_kernel(void) {
    static char zeros[1 << 20];
    int file = open("/dev/zero", O_RDONLY);
    for (int round = 0; round < 50; round++)
        if (read(file, zeros, sizeof zeros) < 0) exit(1);
    close(file);
}

static void repeat(void (*work)(void)) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end;) work();
}

int main(void) {
    repeat(followed);
    repeat(unforeseeable);
    repeat(in_kernel);
}
