/* A few dozen branches that run for ever: Collatz steps, with a call for each odd one. */
static __attribute__((noinline)) unsigned long grow(unsigned long n) { return 3 * n + 1; }

int main(void) {
	volatile unsigned long longest = 0;
	for (unsigned long start = 1;; start++) {
		unsigned long steps = 0;
		for (unsigned long n = start; n != 1; steps++)
			n = n % 2 ? grow(n) : n / 2;
		if (steps > longest)
			longest = steps;
	}
}
