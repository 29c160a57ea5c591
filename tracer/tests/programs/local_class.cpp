// A class that is local to its file. Its methods are inlined, and gcc gives them no linkage names.
namespace text {
namespace {
struct Counter {
	volatile unsigned total = 1;
	void add(unsigned amount) { total = total * 31 + amount; }
	unsigned operator()() const { return total % 7; }
};
}
}

int main(int argc, char **)
{
	text::Counter counter;
	for (int round = 0; round < argc; round++)
		counter.add(round);
	return counter();
}
