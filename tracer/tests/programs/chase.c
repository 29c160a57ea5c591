// Spends its time waiting for one member, and takes page faults on two others.
#include <stdlib.h>
#include <sys/mman.h>

enum { NODES = 1 << 19, PAGES = 300 };

struct node { long key; char name[56]; struct node *next; char rest[56]; };
struct sheet { char front[4096]; long middle; char gap[4088]; long back; char rest[4088]; };

__attribute__((noipa)) long chase(struct node *node, long steps) {
    while (steps--) node = node->next;
    return node->key;
}

__attribute__((noipa)) void touch(struct sheet *sheet, int both) {
    sheet->middle = 1;
    if (both) sheet->back = 2;
}

int main(int argc, char **argv) {
    size_t size = PAGES * sizeof(struct sheet);
    struct sheet *sheets = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(sheets, size, MADV_NOHUGEPAGE);
    for (int i = 0; i < PAGES; i++) touch(&sheets[i], i % 3 == 0);
    if (argc < 2) return 0;

    // One cycle through all nodes, in an order that no prefetcher follows.
    struct node *nodes = calloc(NODES, sizeof *nodes);
    for (long i = 0; i < NODES; i++) nodes[i].next = &nodes[(i * 1664525 + 1013904223) % NODES];
    return chase(nodes, atol(argv[1]));
}
