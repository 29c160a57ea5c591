// Two threads use one mutex and one atomic, each from a function of its own. Without optimization,
// the accesses are all in libc and in the functions of <atomic>.
#include <atomic>
#include <pthread.h>

alignas(64) static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
alignas(64) static std::atomic<long> total;

extern "C" void *produce(void *) {
    for (;;) {
        if (pthread_mutex_trylock(&lock) == 0) pthread_mutex_unlock(&lock);
        total += 1;
    }
}

extern "C" void *consume(void *) {
    for (;;) {
        if (pthread_mutex_trylock(&lock) == 0) pthread_mutex_unlock(&lock);
        total -= 1;
    }
}

int main() {
    pthread_t second;
    pthread_create(&second, nullptr, produce, nullptr);
    consume(nullptr);
}
