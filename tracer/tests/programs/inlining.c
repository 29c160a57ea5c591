// Spends a tenth of a second in work(), into which two levels of functions are inlined.
#include <time.h>

#define INLINE static inline __attribute__((always_inline))

struct state { unsigned value, rounds; };

INLINE unsigned innermost(unsigned x) {
    for (unsigned n = x & 3; n; n--) x = x * 5 + 1;
    return x;
}

INLINE void inner(struct state *state) {
    state->value = innermost(state->value * 2654435761u >> 3) + state->rounds++;
}

#ifndef WORK
#define WORK work
#endif

static __attribute__((noinline)) void WORK(struct state *state) { inner(state); }

int main(int argc, char **argv) {
    struct state state = {argc, 0};
    for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
        for (int i = 0; i < 100000; i++) WORK(&state);
    return state.value == 7 && !argv;
}
