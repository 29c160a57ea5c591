// Loads and stores as compilers write them. The comment above a function lists all that it touches.
#include <stddef.h>

#define KEEP __attribute__((noinline, used))

struct point { int x, y; };
struct slot { long key; struct node *owner; long spare; };
struct node {
    long id;
    struct point corner;
    short name[24];
    struct node *next;
    struct slot slots[4];
    union { long whole; short half; } value;
    unsigned low : 3, high : 5, wide : 16;
    struct table *table;
};
struct table { long count; struct slot rows[]; };
typedef struct { long first, second; } pair;
struct buffer { int *data, small[4]; };
struct link { struct link *next; };
struct item { long weight, price; struct link link; };

_Static_assert(offsetof(struct node, corner.y) == 0xc, "");
_Static_assert(offsetof(struct node, next) == 0x40, "");
_Static_assert(offsetof(struct node, slots[2].owner) == 0x80, "");
_Static_assert(offsetof(struct node, value) == 0xa8, "");
_Static_assert(offsetof(struct node, table) == 0xb8, "");

struct node root;
struct slot cache[64];
long counter;
struct node *current;

KEEP void escape(void *pointer) { __asm__ volatile("" : : "r"(pointer) : "memory"); }
KEEP struct node *lookup(long id) { struct node *found; __asm__ volatile("" : "=r"(found) : "r"(id)); return found; }

// nested: struct node.corner.y +0xc
KEEP int nested(const struct node *node) { return node->corner.y; }

// stores: struct node.id +0x0; struct node.next +0x40
KEEP void stores(struct node *node, long id) { node->id = id; node->next = node; }

// chain: struct node.next +0x40; struct node.table +0xb8; struct table.count +0x0
KEEP long chain(struct node *node) { return node->next->next->table->count; }

// list: struct node.id +0x0; struct node.next +0x40
KEEP long list(struct node *node) {
    long sum = 0;
    for (; node; node = node->next) sum += node->id;
    return sum;
}

// fixed_index: struct node.slots[2].owner +0x80
KEEP struct node *fixed_index(struct node *node) { return node->slots[2].owner; }

// any_index: struct node.name[] +0x10
KEEP short any_index(struct node *node, long index) { return node->name[index]; }

// any_slot: struct node.slots[].owner +0x50
KEEP struct node *any_slot(struct node *node, long index) { return node->slots[index].owner; }

// flexible: struct table.rows[].spare +0x18
KEEP long flexible(struct table *table, long index) { return table->rows[index].spare; }

// element: struct slot.spare +0x10
KEEP long element(struct slot *slots, long index) { return slots[index].spare; }

// last_slot: struct node.slots[].key +0x48
KEEP long last_slot(struct node *node, unsigned long count) { return node->slots[count - 1].key; }

// walk: struct slot.spare +0x10
KEEP long walk(volatile struct slot *slots, long count) {
    long sum = 0;
    for (long index = 0; index < count; index++) sum += slots[index].spare;
    return sum;
}

// by_size: struct node.value.half +0xa8
KEEP short by_size(struct node *node) { return node->value.half; }

// bits: struct node.{low,high} +0xb0
KEEP void bits(struct node *node) { node->high = 3; }

// anonymous: pair.second +0x8
KEEP long anonymous(pair *both) { return both->second; }

// scalars: double
KEEP double scalars(double *values) { return values[3]; }

// container: struct item.price +0x8
KEEP long container(struct link *link) {
    struct item *item = (struct item *)((char *)link - offsetof(struct item, link));
    return item->price;
}

// global: struct node.corner.y +0xc
KEEP int global(void) { return root.corner.y; }

// global_array: struct slot.owner +0x8
KEEP struct node *global_array(long index) { return cache[index].owner; }

// global_scalar: long counter
KEEP void global_scalar(long value) { counter = value; }

// global_pointer: struct node * current; struct node.next +0x40
KEEP struct node *global_pointer(void) { return current->next; }

// on_stack: struct slot.spare +0x10
KEEP long on_stack(void) {
    struct slot local;
    escape(&local);
    return local.spare;
}

// realigned: struct slot.owner +0x8
KEEP struct node *realigned(void) {
    _Alignas(64) struct slot local;
    escape(&local);
    return local.owner;
}

// shared_slot: int small; struct slot.spare +0x10
KEEP long shared_slot(int which) {
    if (which) {
        int small;
        escape(&small);
        return small + 1;
    }
    struct slot large;
    escape(&large);
    return large.spare;
}

// changed_by_callee: int; struct buffer.data +0x0
KEEP int changed_by_callee(void) {
    struct buffer local;
    local.data = local.small;
    escape(&local);
    return *local.data;
}

// result: struct node.table +0xb8
KEEP struct table *result(long id) { return lookup(id)->table; }

// cases: struct node.corner.x +0x8; struct node.corner.y +0xc; struct node.id +0x0; struct node.name[1] +0x12; struct node.next +0x40; struct node.value.whole +0xa8
KEEP long cases(struct node *node, unsigned which) {
    volatile struct node *next = node->next;
    switch (which) {
    case 0: return next->id * 3;
    case 1: return next->corner.x;
    case 2: return next->corner.y - 1;
    case 3: return next->name[1];
    case 4: return next->value.whole + 7;
    case 5: return 11;
    case 6: return 12;
    }
    return 0;
}

int main(void) { return 0; }
