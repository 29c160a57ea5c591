// churn KIND SECONDS: makes the kernel map, fork or switch tasks as fast as it can, and prints how
// often it did so in a second.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static char *page;
static int ping[2], pong[2];

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

// As a JIT compiler does, write to a page and then make it executable.
static void map(void) {
    mprotect(page, 1, PROT_WRITE);
    page[0]++;
    mprotect(page, 1, PROT_EXEC);
}

static void start_process(void) {
    if (!fork()) _exit(0);
    wait(NULL);
}

static void *nothing(void *unused) { return unused; }

static void start_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, nothing, NULL);
    pthread_join(thread, NULL);
}

static void *echo(void *unused) {
    char byte;
    while (read(ping[0], &byte, 1) == 1 && write(pong[1], &byte, 1) == 1) {}
    return unused;
}

static void switch_twice(void) {
    char byte = 0;
    if (write(ping[1], &byte, 1) != 1 || read(pong[0], &byte, 1) != 1) abort();
}

int main(int count, char **words) {
    void (*step)(void) = !strcmp(words[1], "map")       ? map
                         : !strcmp(words[1], "process") ? start_process
                         : !strcmp(words[1], "thread")  ? start_thread
                                                        : switch_twice;
    page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_t partner;
    if (step == switch_twice && (pipe(ping) || pipe(pong) || pthread_create(&partner, NULL, echo, NULL)))
        abort();
    double start = seconds(), length = atof(words[2]);
    long steps = 0;
    while (steps % 16 || seconds() < start + length) step(), steps++;
    printf("%.0f\n", steps / (seconds() - start));
}
