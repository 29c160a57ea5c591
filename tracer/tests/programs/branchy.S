/* A loop with one branch of each kind at a known offset. tests/recordings/scene.rs has its path. */
	.text
	.globl main
	.type main, @function
main:
	xor %eax, %eax
	ret
	.size main, . - main

	.type spin, @function
spin:
	push %rbx		/*  0 */
	mov $4, %ebx		/*  1 */
1:	test $1, %bl		/*  6 */
	je 2f			/*  9 */
	call leaf		/* 11 */
	xchg %ax, %ax		/* 16 */
2:	call *%rbp		/* 18 */
	dec %ebx		/* 20 */
	jne 1b			/* 22 */
	pop %rbx		/* 24 */
	ret			/* 25 */
	.size spin, . - spin

	.type leaf, @function
leaf:
	nop
	ret
	.size leaf, . - leaf

	.type other, @function
other:
	nop
	ret
	.size other, . - other

	.section .note.GNU-stack, "", @progbits
