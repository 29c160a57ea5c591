// Prints where some functions are, then stays until its input ends.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

#ifndef NAME
#define NAME first
#endif
#define TEXT(name) QUOTE(name)
#define QUOTE(name) #name

static inline __attribute__((always_inline)) int square(volatile int *n) { return *n * *n; }

static __attribute__((noinline)) int NAME(volatile int *n) { return square(n) + 1; }

int main(void) {
    void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
    printf(TEXT(NAME) "=%p main=%p getenv=%p __vdso_clock_getres=%p\n", NAME, main,
           dlsym(RTLD_DEFAULT, "getenv"), dlsym(vdso, "__vdso_clock_getres"));
    fflush(stdout);
    return getchar() != EOF;
}
