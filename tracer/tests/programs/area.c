/* A function whose first instruction loads a member. */
struct shape {
	long sides, area;
};

long area(struct shape *shape) { return shape->area; }

int main(void) { return 0; }
