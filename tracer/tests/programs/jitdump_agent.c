// A JVMTI agent that writes a jitdump. Debian's perf comes without libperf-jvmti.so.
#include <jvmti.h>

#include "jitdump.h"

static void JNICALL on_load(jvmtiEnv *jvm, jmethodID method, jint size, const void *code, jint count,
                            const jvmtiAddrLocationMap *map, const void *info) {
    static _Atomic uint64_t loads;
    char *name;
    if ((*jvm)->GetMethodName(jvm, method, &name, 0, 0) == JVMTI_ERROR_NONE) dump_load(name, code, size, loads++);
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved) {
    jvmtiEnv *jvm;
    open_dump();
    (*vm)->GetEnv(vm, (void **)&jvm, JVMTI_VERSION_1_0);
    (*jvm)->AddCapabilities(jvm, &(jvmtiCapabilities){.can_generate_compiled_method_load_events = 1});
    (*jvm)->SetEventCallbacks(jvm, &(jvmtiEventCallbacks){.CompiledMethodLoad = on_load}, sizeof(jvmtiEventCallbacks));
    return (*jvm)->SetEventNotificationMode(jvm, JVMTI_ENABLE, JVMTI_EVENT_COMPILED_METHOD_LOAD, 0);
}
