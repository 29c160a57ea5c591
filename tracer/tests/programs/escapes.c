// Calls that do not return in the usual way. `after_jump` is called by `main` alone, once `longjmp`
// has left `outer` and `inner`. `tail` is reached from `main` through a tail call in `relay`.
#include <setjmp.h>

#define APART __attribute__((noinline))

static jmp_buf landing;
volatile long sink;

APART void inner(void) {
    if (sink >= 0) _longjmp(landing, 1);
}

APART void outer(void) {
    inner();
    sink = 1;
}

APART void after_jump(void) {
    for (int i = 0; i < 3; i++) sink = sink + 1;
}

APART void tail(void) {
    for (int i = 0; i < 3; i++) sink = sink + 2;
}

APART void relay(void) {
    sink = 2;
    tail();
}

int main(void) {
    for (volatile long i = 0; i < 15000000; i++) {
        if (!_setjmp(landing)) outer();
        after_jump();
        relay();
    }
}
