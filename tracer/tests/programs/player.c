/*
 * The task that the test PMU plays its script to. Build it with -ffixed-r12 -ffixed-xmm7.
 * It obeys each letter on stdin, and answers with a line:
 *   l  loads the library that its argument names
 *   p  runs until the script has been played
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Not through libc, so that every sample finds the user-mode registers inside play(). */
static inline __attribute__((always_inline)) long call(long number, long a, long b, long c)
{
	asm volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
	return number;
}

__attribute__((noinline)) void play(void)
{
	static const unsigned long xmm7[2] = { 0x0123456789abcdef, 0xfedcba9876543210 };
	static const struct timespec pause = { .tv_nsec = 30000000 };
	unsigned long left, before = 0, idle_rounds = 0;

	asm volatile("movdqu %0, %%xmm7; movabs $0x1122334455667788, %%r12" : : "m"(xmm7));
	do {
		long file = call(SYS_open, (long)"/sys/kernel/debug/testpmu/left", O_RDONLY, 0);

		left = 0;
		call(SYS_read, file, (long)&left, sizeof(left));
		call(SYS_close, file, 0, 0);
		for (volatile int i = 0; i < 20000; i++)
			;
		/* Until someone samples, spinning would only slow down their start. */
		idle_rounds = left == before ? idle_rounds + 1 : 0;
		if (idle_rounds % 32 == 31)
			call(SYS_nanosleep, (long)&pause, 0, 0);
		before = left;
	} while ((char)left != '0');
}

int main(int argc, char **argv)
{
	for (int letter; (letter = getchar()) != EOF; fflush(stdout)) {
		alarm(140);
		if (letter == 'p')
			play();
		else if (argc < 2 || !dlopen(argv[1], RTLD_NOW))
			return 1;
		alarm(0);
		puts("");
	}
	return 0;
}
