// Counts in xmm0 for a third of a second of CPU time, and calls `eighth` at every eighth count.
// rbx has the same count, for a test to compare with. With an argument it counts for ten seconds.

#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

asm(".type count_up, @function\n"
    "count_up:\n"
    "  xor %ebx, %ebx\n"
    "  pxor %xmm0, %xmm0\n"
    "  pcmpeqd %xmm1, %xmm1\n"
    "1:psubq %xmm1, %xmm0\n"
    "  inc %rbx\n"
    "  movq %xmm0, %rax\n"
    "  test $7, %al\n"
    "  jnz 2f\n"
    "  call eighth\n"
    "2:jmp 1b\n"
    ".size count_up, . - count_up\n"
    ".type eighth, @function\n"
    "eighth: ret\n"
    ".size eighth, . - eighth\n");

_Noreturn void count_up(void);

static void stop(int signal) { _exit(0); }

int main(int count, char **arguments) {
    signal(SIGVTALRM, stop);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value = {count > 1 ? 10 : 0, 333333}}, NULL);
    count_up();
}
