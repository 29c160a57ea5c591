// Spends two seconds of CPU time in a function whose name is the macro NAME.
#include <time.h>

static volatile unsigned sink;

__attribute__((noinline)) void NAME(void)
{
	for (unsigned i = 0; i < 1000000; i++)
		sink += i;
}

int main(void)
{
	while (clock() < 2 * CLOCKS_PER_SEC)
		NAME();
	return 0;
}
