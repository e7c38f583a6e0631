unsigned long churn(unsigned long state) {
  for (int i = 0; i < 20000000; i++)
    state = state * 5 + __builtin_popcountl(state);
  return state;
}
