CFLAGS = -O2 -Wall -Werror -MMD

prog: main.o libkernel.a
	$(CC) -s -Wl,-Map=prog.map main.o -L. -lkernel -o $@

libkernel.a: kernel.o
	$(AR) rcs $@ $^
