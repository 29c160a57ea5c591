// Two threads whose use of each cache line is known. They run until they are killed.
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#define LINE _Alignas(64)
#define KEPT __attribute__((noipa))

struct tally { long hits, misses; };
struct padded { LINE long left; LINE long right; };
struct settings { long step, limit, never_used; };

LINE struct tally global_tally;
LINE long shared_total[8];
LINE struct settings settings[8] = {{1, 2, 3}};
struct padded padded;
static struct tally *heap_tally;

KEPT static void hit(struct tally *tally) { tally->hits += settings->step; }
KEPT static void miss(struct tally *tally) { tally->misses += settings->step; }

static void *work_together(void *is_second) {
    for (;;) {
        if (is_second) miss(&global_tally), miss(heap_tally), padded.right++;
        else hit(&global_tally), hit(heap_tally), padded.left++;
        __atomic_fetch_add(shared_total, 1, __ATOMIC_RELAXED);
    }
}

// The threads take turns, and each frees its block before the other allocates one.
static void *work_in_turns(void *is_second) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
    static void *turn;
    pthread_mutex_lock(&lock);
    for (;;) {
        while (turn != is_second) pthread_cond_wait(&changed, &lock);
        struct tally *tally = malloc(2000);
        for (clock_t end = clock() + CLOCKS_PER_SEC / 30; clock() < end;)
            for (int round = 0; round < 100000; round++) (is_second ? miss : hit)(tally);
        free(tally);
        turn = is_second ? NULL : (void *)1;
        pthread_cond_signal(&changed);
    }
}

int main(int argc, char **argv) {
    void *(*work)(void *) = argc > 1 ? work_in_turns : work_together;
    // With one arena, a block that one thread frees is the next that the other gets.
    mallopt(M_ARENA_MAX, 1);
    heap_tally = aligned_alloc(64, 64);
    pthread_t second;
    pthread_create(&second, NULL, work, (void *)1);
    work(NULL);
}
