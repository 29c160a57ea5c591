// main calls outer, middle, and then leaf or roomy. They are so short that most samples land in a
// leaf, a prologue or an epilogue.
//
// With SELF_SAMPLING it takes its own samples, for arm64 under an emulator. It writes each to stdout
// as the registers and the top of the stack.
#include <time.h>

#define FUNCTION __attribute__((noinline)) unsigned
static volatile unsigned sink;

FUNCTION leaf(unsigned x) { return x * x * x + 3; }

FUNCTION roomy(unsigned x) {
    volatile unsigned room[70];
    room[x % 70] = x;
    return room[x % 70];
}

FUNCTION middle(unsigned x) { return leaf(x) + roomy(x); }

FUNCTION outer(unsigned x) { return middle(x) + 1; }

#ifdef SELF_SAMPLING
#include <signal.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

static volatile int samples;

static void take_sample(int signal, siginfo_t *info, void *context) {
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    if (write(1, machine->regs, 34 * 8) + write(1, (void *)machine->sp, 512) > 0)
        samples++;
}

int main(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO}, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, 0);
    for (unsigned i = 0; samples < 1500; i++) sink = outer(i);
    _exit(0);
}
#else
int main(void) {
    while (clock() < CLOCKS_PER_SEC / 4)
        for (unsigned i = 0; i < 100000; i++) sink = outer(i);
}
#endif
