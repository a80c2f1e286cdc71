# An exported function that jumps to its body through a table.  The Makefile adds a line for each.
.macro export name, body
  .data
  .p2align 3
.Lentry\@: .quad \body
  .text
  .p2align 4
  .globl \name
  .type \name, @function
\name:
  .cfi_startproc
  mov .Lentry\@(%rip), %r11
  jmp *%r11
  .cfi_endproc
  .size \name, . - \name
.endm
