// Names and source lines that mean something in HTML, overloads, and a jump table.
#include <cstdlib>

#define KEEP __attribute__((noipa))

struct Shape {
	unsigned long sides, area;
};

KEEP bool operator<(const Shape &a, const Shape &b)
{
	return a.area < b.area; // </script><img src=x onerror="document.title='broken'">
}

KEEP unsigned long measure(int side) { return side * side; }
KEEP unsigned long measure(double radius) { return radius * radius * 3.14; }

template <typename T> KEEP unsigned long grow(T &shape, unsigned long step)
{
	switch (step % 7) {
	case 0: return shape.area += measure(int(step & 15));
	case 1: return shape.area ^= measure(double(step & 7));
	case 2: return shape.area /= 3;
	case 3: return shape.sides++;
	case 4: return shape.area *= 5;
	case 5: return shape.area -= shape.sides;
	default: return shape.sides = 3;
	}
}

int main(int argc, char **argv)
{
	unsigned long rounds = argc > 1 ? strtoul(argv[1], nullptr, 10) : -1, smaller = 0;
	Shape a{3, 1}, b{4, 1000};
	for (unsigned long step = 0; step < rounds; step++) {
		grow(a, step);
		smaller += a < b;
	}
	return smaller == 1;
}
