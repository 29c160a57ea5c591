// `loads PATTERN KIB` loads from so much memory for two seconds, and prints its own time for a load.
// Each round also loads one hot global, which must never be blamed.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct node { struct node *next; long value; char rest[48]; };
enum { ROUNDS = 1 << 18 };
static volatile long hot;
static struct node *nodes, *at;
static unsigned long count, position;

static unsigned long mix(unsigned long bits) {
    bits *= 0x9e3779b97f4a7c15;
    return (bits ^ bits >> 32) * 0x9e3779b97f4a7c15 >> 32;
}

__attribute__((noinline)) long chase(void) {
    struct node *node = at;
    for (long i = 0; i < ROUNDS; i++) node = node->next, (void)hot;
    return (long)(at = node);
}

__attribute__((noinline)) long scan(void) {
    long sum = 0;
    for (long i = 0; i < ROUNDS; i++) sum += nodes[position++ & (count - 1)].value, (void)hot;
    return sum;
}

__attribute__((noinline)) long scatter(void) {
    long sum = 0;
    for (long i = 0; i < ROUNDS; i++) sum += nodes[mix(position++) & (count - 1)].value, (void)hot;
    return sum;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int argc, char **argv) {
    count = atol(argv[2]) * 1024 / sizeof *nodes;
    at = nodes = aligned_alloc(64, count * sizeof *nodes);
    for (unsigned long i = 0; i < count; i++) nodes[i].next = nodes + i;
    // Sattolo's shuffle makes one cycle through all nodes.
    for (unsigned long i = count - 1; i && !strcmp(argv[1], "chase"); i--) {
        struct node *other = nodes + mix(i) % i, *next = other->next;
        other->next = nodes[i].next, nodes[i].next = next;
    }
    long (*run)(void) = !strcmp(argv[1], "chase") ? chase : !strcmp(argv[1], "scan") ? scan : scatter;
    double start = now(), loads = 0;
    for (; now() - start < 2e9; loads += ROUNDS) hot = run();
    printf("%.1f\n", (now() - start) / loads);
}
