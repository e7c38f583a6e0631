#include <stdio.h>

unsigned long churn(unsigned long state);

int main(int argc, char **argv) { printf("%lu\n", churn(argc)); }
