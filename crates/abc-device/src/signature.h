// Classifies a CUDA kernel's parameters at compile time, in C++11. A parameter's code is
// 15 * is_pointer + 5 * class + log2(size), where class is 0 for integers, 1 for floats and 2 for
// other types. Every name has a prefix, since the user's options may define any other as a macro.

constexpr int abc_get_size_code(int abc_size) {
  return abc_size == 1 ? 0 : abc_size == 2 ? 1 : abc_size == 4 ? 2 : abc_size == 8 ? 3 : 4;
}

// A pointer's target may be incomplete, so the size of other types is not taken here.
template <class> struct abc_target {
  static constexpr int abc_code = 14;
};
#define ABC_CLASSIFY(abc_type, abc_class)                                                          \
  template <> struct abc_target<const volatile abc_type> {                                         \
    static constexpr int abc_code = 5 * abc_class + abc_get_size_code(sizeof(abc_type));           \
  };
#define ABC_CLASSIFY_INTEGERS(abc_type)                                                            \
  ABC_CLASSIFY(signed abc_type, 0) ABC_CLASSIFY(unsigned abc_type, 0)
ABC_CLASSIFY(bool, 0)
ABC_CLASSIFY(char, 0)
ABC_CLASSIFY_INTEGERS(char)
ABC_CLASSIFY_INTEGERS(short)
ABC_CLASSIFY_INTEGERS(int)
ABC_CLASSIFY_INTEGERS(long)
ABC_CLASSIFY_INTEGERS(long long)
ABC_CLASSIFY(float, 1)
ABC_CLASSIFY(double, 1)

template <class abc_type> struct abc_parameter {
  static constexpr int abc_class =
      __is_enum(abc_type) ? 0 : abc_target<const volatile abc_type>::abc_code / 5;
  static constexpr int abc_code = 5 * abc_class + abc_get_size_code(sizeof(abc_type));
};
template <class abc_type> struct abc_parameter<abc_type *> {
  static constexpr int abc_code = 15 + abc_target<const volatile abc_type>::abc_code;
};
template <class abc_type>
struct abc_parameter<abc_type *__restrict__> : abc_parameter<abc_type *> {};

template <class...> struct abc_signature {
  static constexpr int abc_count = 0;
  static constexpr bool abc_accepts(int, int) { return true; }
};
template <class abc_first, class... abc_rest> struct abc_signature<abc_first, abc_rest...> {
  static constexpr int abc_count = 1 + sizeof...(abc_rest);
  // Whether the bit of this parameter's code is set in the mask.
  static constexpr bool abc_accepts(int abc_index, int abc_mask) {
    return abc_index == 0 ? (abc_mask >> abc_parameter<abc_first>::abc_code & 1) != 0
                          : abc_signature<abc_rest...>::abc_accepts(abc_index - 1, abc_mask);
  }
};

template <class... abc_types> abc_signature<abc_types...> abc_get_signature(void (*)(abc_types...));
