// An interpreter that dispatches by computed goto, and calls a plain function for one operation.
#include <stdio.h>

static volatile unsigned char program[] = {0, 1, 2, 1, 0, 2, 3};

__attribute__((noinline)) static unsigned often(unsigned x) {
    while (x % 4) x += 7;
    return x + 3;
}

__attribute__((noinline)) static unsigned dispatch(unsigned x) {
    static void *const operations[] = {&&triple, &&fold, &&call, &&stop};
    volatile unsigned char *next = program;
    goto *operations[*next++];
triple:
    x = x * 3 + 1;
    goto *operations[*next++];
fold:
    x ^= x >> 5;
    goto *operations[*next++];
call:
    x = often(x);
    goto *operations[*next++];
stop:
    return x;
}

int main(void) {
    unsigned x = 1;
    for (int i = 0; i < 5000000; i++) x = dispatch(x + i);
    printf("%u\n", x);
}
