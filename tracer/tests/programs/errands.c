// Does what its arguments say, in order. As a library it offers the function NAME.
#include <dlfcn.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, noclone))
// Runs the next statement for a tenth of a second of CPU time.
#define AWHILE for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
static volatile long sink;

FRAME void NAME(void) {
    AWHILE for (int i = 0; i < 200000; i++) sink++;
}

FRAME static void load(const char *path, const char *name) {
    void *library = dlopen(path, RTLD_NOW);
    ((void (*)(void))dlsym(library, name))();
    dlclose(library);
}

// Generates `mov $100000, %ecx; 1: dec %ecx; jnz 1b; ret`, names it in the perf map, and runs it.
FRAME static void generate(const char *name) {
    static const char loop[] = "\xb9\xa0\x86\x01\x00\xff\xc9\x75\xfc\xc3";
    static char *code;
    code = code ? code + 16 : mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, loop, sizeof loop);
    char path[32];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "a");
    fprintf(map, "%lx 10 %s\n", (long)code, name);
    fclose(map);
    AWHILE ((void (*)(void))code)();
}

int main(int count, char **word) {
    struct timespec time;
    struct pollfd input = {.events = POLLIN};
#define IS(errand) (!strcmp(*word, errand))
    while (*++word) {
        if IS("spin") NAME();
        else if IS("forever") for (;;) NAME();
        else if IS("ready") sink = write(1, "\n", 1);
        else if IS("until-input") while (!poll(&input, 1, 0)) NAME();
        else if IS("load") load(word[1], word[2]), word += 2;
        else if IS("exec") execv(word[1], word + 1);
        else if IS("generate") generate(*++word);
        else if IS("name") prctl(PR_SET_NAME, *++word);
        else if IS("vdso") AWHILE for (int i = 0; i < 9999; i++) clock_getres(CLOCK_MONOTONIC, &time);
        else if IS("kernel") AWHILE for (int i = 0; i < 999; i++) syscall(SYS_getppid);
        else abort();
    }
}
