int benchmark(int argc, char **argv);

// Class W is too short to time, and class A too long.
int main(int argc, char **argv) {
  for (int round = 0; round < 4; round++)
    benchmark(argc, argv);
}
