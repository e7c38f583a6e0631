// Slow unless it is cloned: plain x86-64 has no instruction that counts bits.
static unsigned long step(unsigned long state) {
  return state * 6364136223846793005UL + __builtin_popcountl(state) + 1;
}

unsigned long churn(unsigned long state, int count) {
  for (int i = 0; i < count; i++)
    state = step(state);
  return state;
}
