// A library for LD_PRELOAD. It makes uname describe a Debian kernel with the version in $VERSION.

#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

int uname(struct utsname *names) {
    int result = syscall(SYS_uname, names);
    snprintf(names->release, sizeof names->release, "6.1.0-9-amd64");
    snprintf(names->version, sizeof names->version, "#1 SMP Debian %s-1", getenv("VERSION"));
    return result;
}
