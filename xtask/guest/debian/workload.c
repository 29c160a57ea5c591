// Spends two seconds of CPU time in a function whose name is the macro NAME.
// Programs that differ only in a name can be one build, so the macro NUMBER changes the code too.
#include <time.h>

static volatile unsigned sink;

__attribute__((noinline)) void NAME(void)
{
	for (unsigned i = 0; i < 1000000 + NUMBER; i++)
		sink += i;
}

int main(void)
{
	while (clock() < 2 * CLOCKS_PER_SEC)
		NAME();
	return 0;
}
