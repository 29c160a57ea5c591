/* Loops until it is killed. Each round loads, stores and atomically adds at places that it prints. */
#include <pthread.h>
#include <stdio.h>

static struct { volatile short loaded; volatile long stored; int added; } data;

__attribute__((noipa)) void on_stack(volatile long *place) { *place += 1; }

void *touch(void *unused) {
    for (volatile long local = 0;;) {
        data.stored = data.loaded + 0x5ec2e7;
        __atomic_fetch_add(&data.added, 1, __ATOMIC_RELAXED);
        on_stack(&local);
    }
}

int main(void) {
    pthread_t thread;
    fprintf(stderr, "load 2 %p,store 8 %p,atomic 4 %p\n", &data.loaded, &data.stored, &data.added);
    pthread_create(&thread, 0, touch, 0);
    touch(0);
}
