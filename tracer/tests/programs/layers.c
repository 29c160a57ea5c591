// Spends its time under main, outer, an inlined function and inner.
volatile unsigned long sink;

__attribute__((noinline)) void nothing(void) { sink = 0; }

// The call gives it a frame, without which a walk by frame pointers would skip its caller.
__attribute__((noinline)) void inner(void) {
    for (int i = 0; i < 100000000; i++) sink++;
    nothing();
}

static inline __attribute__((always_inline)) void inlined(void) { inner(); }

__attribute__((noinline)) void outer(void) { inlined(); }

int main(void) { outer(); }
