// What TSVC's tests call in other files.

void init(int **ip, real_t *s1, real_t *s2);
int initialise_arrays(const char *name);
real_t calc_checksum(const char *name);
void run(real_t (*kernel)(struct args_t *), const char *name, void *arguments);
