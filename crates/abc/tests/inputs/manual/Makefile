CFLAGS = -O3

all: prog

prog: main.o src/filter.o
	$(CC) $^ -o $@

clean:
	rm -f prog main.o src/filter.o
