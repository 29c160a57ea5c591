// Has the sections of a kernel module.
volatile int sink;

void early(void) { sink = 1; }
void hot(void) { early(); }
__attribute__((section(".init.text"))) void set_up(void) { sink = 2; }
__attribute__((section(".text.rare"), aligned(256))) void rare(void) { sink = 3; }
