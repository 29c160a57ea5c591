// `work KIND ROUNDS` keeps the kernel busy in one way.
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static char bytes[16 << 10];

// Two processes send a byte back and forth.
static void play(int there[2], int back[2], long rounds) {
    int is_child = fork() == 0;
    for (long i = 0; i < rounds; i++) {
        if (!is_child && write(there[1], bytes, 1) < 0) exit(1);
        if (read(is_child ? there[0] : back[0], bytes, 1) < 0) exit(1);
        if (is_child && write(back[1], bytes, 1) < 0) exit(1);
    }
    wait(NULL);
}

int main(int argc, char **argv) {
    long rounds = atol(argv[2]);
    int there[2], back[2];
    if (!strcmp(argv[1], "pipe") && !pipe(there) && !pipe(back)) play(there, back, rounds);
    if (!strcmp(argv[1], "socket") && !socketpair(AF_UNIX, SOCK_STREAM, 0, there))
        play(there, (int[]){there[1], there[0]}, rounds);
    for (long i = 0; i < rounds && !strcmp(argv[1], "read"); i++) {
        int file = open("/bin/bash", O_RDONLY);
        while (read(file, bytes, sizeof bytes) > 0) {}
        close(file);
    }
    for (long i = 0; i < rounds && !strcmp(argv[1], "fault"); i++) {
        char *pages = mmap(0, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (int at = 0; at < 1 << 20; at += 4096) pages[at] = 1;
        munmap(pages, 1 << 20);
    }
}
