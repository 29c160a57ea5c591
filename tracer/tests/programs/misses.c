// Three loops that run in turn. `walk` waits for memory and `scan` does not, and each has a coin toss.
// `scan` runs ten times as often. `fixed` is a loop whose length never changes.
#include <stdlib.h>

#define KEEP asm volatile("" : "+r"(sum))
enum { NODES = 1 << 22 };
struct node { struct node *next; long flag; char rest[48]; };
static struct node *at;
static unsigned char bits[NODES];

__attribute__((noipa)) long walk(long sum) {
    struct node *node = at;
    for (long i = 0; i < NODES / 40; i++, node = node->next)
        if (node->flag) { sum += i; KEEP; }
    at = node;
    return sum;
}

__attribute__((noipa)) long scan(long sum) {
    for (long i = 0; i < NODES / 4; i++)
        if (bits[i]) { sum += i; KEEP; }
    return sum;
}

__attribute__((noipa)) long fixed(long sum) {
    for (int i = 0; i < 40; i++) { sum += i; KEEP; }
    return sum;
}

int main(void) {
    struct node *nodes = at = aligned_alloc(64, NODES * sizeof *nodes);
    unsigned long state = 1;
    for (long i = 0; i < NODES; i++) {
        state = state * 6364136223846793005 + 1;
        // One cycle through all nodes, in an order that no prefetcher follows.
        nodes[i] = (struct node){nodes + (i * 1664525 + 1013904223) % NODES, state >> 63};
        bits[i] = state >> 62 & 1;
    }
    for (long sum = 0;;) {
        sum = scan(walk(sum));
        for (int i = 0; i < 500000; i++) sum = fixed(sum);
    }
}
