/* Switches between two sets of thread-local variables without telling the kernel, as fibers and
   library systems do. A trace that read the other set would call unreached(). */
#include <stdlib.h>
#include <time.h>

#include "dawdle.h"

static long blocks[2] = {0, 1};

__attribute__((noipa)) void unreached(void) { abort(); }
__attribute__((noipa)) void reached(void) {}

#ifdef __aarch64__
#define SET_POINTER(to) __asm__ volatile("msr tpidr_el0, %0" :: "r"(to) : "memory")
#define GET_POINTER(into) __asm__ volatile("mrs %0, tpidr_el0" : "=r"(into))
#define READ_OWN(into) __asm__ volatile("mrs %0, tpidr_el0; ldr %0, [%0]" : "=r"(into))
#else
#define SET_POINTER(to) __asm__ volatile("wrfsbase %0" :: "r"(to) : "memory")
#define GET_POINTER(into) __asm__ volatile("rdfsbase %0" : "=r"(into))
#define READ_OWN(into) __asm__ volatile("mov %%fs:0, %0" : "=r"(into))
#endif

__attribute__((noipa)) void run_fiber(long number) {
    SET_POINTER(blocks + number);
    for (int round = 0; round < 100; round++) {
        long own;
        DAWDLE();
        READ_OWN(own);
        (own == number ? reached : unreached)();
    }
}

int main(void) {
    void *original;
    GET_POINTER(original);
    while (clock() < CLOCKS_PER_SEC / 2) {
        for (long turn = 0; turn < 20; turn++) run_fiber(turn % 2);
        SET_POINTER(original);
    }
}
