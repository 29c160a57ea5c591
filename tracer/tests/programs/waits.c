// Says that it has started, then stays until its input ends.
#include <unistd.h>

int main(void) {
    char byte;
    return write(1, "\n", 1) != 1 || read(0, &byte, 1) != 0;
}
