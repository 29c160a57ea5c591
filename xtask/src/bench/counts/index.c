// Indexes numbers in several ways, some of which wait for memory and some of which do not.
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 1 << 19, BUCKETS = 1 << 18 };
struct node { struct node *next, *sides[2]; unsigned key; char rest[36]; };
static struct node nodes[COUNT], *buckets[BUCKETS], *root;
static unsigned sorted[COUNT], counts[1 << 23];

static int compare(const void *a, const void *b) { return (*(unsigned *)a > *(unsigned *)b) - (*(unsigned *)a < *(unsigned *)b); }

int main(void) {
    unsigned long state = 1, found = 0;
    for (int i = 0; i < COUNT; i++) {
        struct node *node = nodes + i, **slot = &root;
        sorted[i] = node->key = (state = state * 6364136223846793005 + 1) >> 41;
        node->next = buckets[node->key % BUCKETS], buckets[node->key % BUCKETS] = node;
        while (i % 4 == 0 && *slot) slot = &(*slot)->sides[(*slot)->key < node->key];
        if (i % 4 == 0) *slot = node;
    }
    qsort(sorted, COUNT, sizeof *sorted, compare);
    for (int round = 0; round < 8; round++) {
        for (int i = 0; i < COUNT; i++) counts[nodes[i].key]++;
        for (int i = 0; i < COUNT / 8; i++)
            for (struct node *node = buckets[(state = state * 6364136223846793005 + 1) >> 46]; node; node = node->next)
                found += node->key % 3 == 0;
        for (int i = 0; i < COUNT; i++)
            if (sorted[i] & 8) found = found * 3 + i;
        for (int i = 1; i < COUNT; i++) found += sorted[i] / (i | 1);
    }
    printf("%lu %u\n", found, counts[found % 1024]);
}
