/* One function of hundreds of blocks. tests/views/html_code.rs has its path. */
	.text
	.globl main
	.type main, @function
main:
	.fill 16, 1, 0x90	/* It is entered once, and then loops. */
1:	.rept 100		/* Room N starts at 16 + 16 * N. */
	test %edi, %edi		/* 0 */
	jne 2f			/* 2 */
	.fill 12, 1, 0x90	/* 4 */
2:
	.endr
	jmp 1b			/* 1616 */
	.size main, . - main

	.section .note.GNU-stack, "", @progbits
