// OpenCL C 1.2's types and built-in functions, in CUDA C++. rewrite.rs maps the
// names that contain a type or a width, such as convert_uchar4_sat, to templates.
// Scalar math functions are CUDA's own, which have OpenCL's semantics.

namespace opencl {

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

template <class T, int N> struct Vector;

namespace detail {

template <bool CONDITION, class A, class B> struct Select {
  typedef A Type;
};
template <class A, class B> struct Select<false, A, B> {
  typedef B Type;
};

template <class T> struct Traits {
  typedef T Element;
  static constexpr int WIDTH = 1;
};
template <class T, int N> struct Traits<Vector<T, N>> {
  typedef T Element;
  static constexpr int WIDTH = N;
};

// The type after the usual arithmetic conversions, but without integer promotion.
template <class A, class... Rest> struct Common {
  typedef A Type;
};
template <class A, class B, class... Rest>
struct Common<A, B, Rest...> : Common<decltype(true ? A() : B()), Rest...> {};

template <class T> constexpr bool IS_FLOAT = T(0.5) != T(0);
template <class T> constexpr bool IS_BOOL = false;
template <> constexpr bool IS_BOOL<bool> = true;
template <class T> constexpr bool IS_SIGNED = T(-1) < T(0);
template <class T> constexpr T INTEGER_MAX = T(~0ul >> (64 - 8 * sizeof(T) + IS_SIGNED<T>));
template <class T> constexpr T INTEGER_MIN = T(~INTEGER_MAX<T>);
template <class T>
using Unsigned =
    typename Select<sizeof(T) <= 2, typename Select<sizeof(T) == 1, uchar, ushort>::Type,
                    typename Select<sizeof(T) == 4, uint, ulong>::Type>::Type;

// A 3-component vector has the size and alignment of a 4-component one.
template <class T, int N> struct alignas(sizeof(T) * N) Storage {
  T lanes[N];
};
#define OPENCL_NAMED_STORAGE(N, PADDED, ...)                                                       \
  template <class T> struct alignas(sizeof(T) * PADDED) Storage<T, N> {                            \
    union {                                                                                        \
      T lanes[PADDED];                                                                             \
      struct {                                                                                     \
        T __VA_ARGS__;                                                                             \
      };                                                                                           \
    };                                                                                             \
  };
OPENCL_NAMED_STORAGE(2, 2, x, y)
OPENCL_NAMED_STORAGE(3, 4, x, y, z)
OPENCL_NAMED_STORAGE(4, 4, x, y, z, w)

template <class T> inline T get_lane(T scalar, int) { return scalar; }
template <class T, int N> inline T get_lane(Vector<T, N> vector, int index) {
  return vector.lanes[index];
}

// Converts the operands to their common type, and applies `function` to each lane.
template <class Function, class... Operands>
inline auto map_lanes(Function function, Operands... operands) {
  typedef typename Common<Operands...>::Type Type;
  if constexpr (Traits<Type>::WIDTH == 1) {
    return function(Type(operands)...);
  } else {
    Vector<decltype(function(get_lane(Type(operands), 0)...)), Traits<Type>::WIDTH> result;
    for (int i = 0; i < Traits<Type>::WIDTH; i++)
      result.lanes[i] = function(get_lane(Type(operands), i)...);
    return result;
  }
}

template <class T> inline T get_min(T x, T y) {
  if constexpr (IS_FLOAT<T> && sizeof(T) == 4)
    return fminf(x, y);
  else if constexpr (IS_FLOAT<T>)
    return fmin(x, y);
  else
    return y < x ? y : x;
}

template <class T> inline T get_max(T x, T y) {
  if constexpr (IS_FLOAT<T> && sizeof(T) == 4)
    return fmaxf(x, y);
  else if constexpr (IS_FLOAT<T>)
    return fmax(x, y);
  else
    return x < y ? y : x;
}

template <class T> inline T multiply_add(T x, T y, T z) {
  if constexpr (IS_FLOAT<T> && sizeof(T) == 4)
    return fmaf(x, y, z);
  else if constexpr (IS_FLOAT<T>)
    return fma(x, y, z);
  else
    return x * y + z;
}

template <class T> inline auto get_magnitude(T x) {
  if constexpr (IS_FLOAT<T>)
    return fabs(x);
  else
    return Unsigned<T>(x < T(0) ? 0ul - x : x);
}

// MODE is the last letter of _rte, _rtz, _rtp or _rtn. The cast that follows truncates.
template <char MODE, class T> inline T round_float(T x) {
  if constexpr (MODE == 'e' && sizeof(T) == 4)
    return rintf(x);
  else if constexpr (MODE == 'e')
    return rint(x);
  else if constexpr (MODE == 'p')
    return ceil(x);
  else if constexpr (MODE == 'n')
    return floor(x);
  else
    return x;
}

template <class To, bool SATURATES, char MODE, class From> inline To convert_lane(From x) {
  if constexpr (IS_FLOAT<To>) {
    static_assert(!SATURATES && (MODE == 0 || MODE == 'e'),
                  "on CUDA, conversions to floating point take no suffix but _rte");
    return To(x);
  } else if constexpr (IS_FLOAT<From>) {
    constexpr To LOW = INTEGER_MIN<To>, HIGH = INTEGER_MAX<To>;
    x = round_float<MODE>(x);
    if (SATURATES)
      return x != x ? 0 : x <= From(LOW) ? LOW : x >= From(HIGH) ? HIGH : To(x);
    return To(x);
  } else {
    constexpr To LOW = INTEGER_MIN<To>, HIGH = INTEGER_MAX<To>;
    if (SATURATES && x < From(0))
      return long(x) < long(LOW) ? LOW : To(x);
    return SATURATES && ulong(x) > ulong(HIGH) ? HIGH : To(x);
  }
}

template <bool IS_LEFT, class T, class Count> constexpr auto shift_value(T value, Count count) {
  if constexpr (Traits<T>::WIDTH > 1) {
    for (int i = 0; i < Traits<T>::WIDTH; i++) {
      const int bits = get_lane(count, i) & (8 * sizeof value.lanes[0] - 1);
      value.lanes[i] = IS_LEFT ? ulong(value.lanes[i]) << bits : value.lanes[i] >> bits;
    }
    return value;
  } else {
    typedef decltype(+value) Promoted;
    const int bits = count & (8 * sizeof(Promoted) - 1);
    return IS_LEFT ? Promoted(Unsigned<Promoted>(value) << bits) : value >> bits;
  }
}

template <class Triple> inline size_t get_component(uint axis, Triple triple, size_t fallback) {
  return axis == 0 ? triple.x : axis == 1 ? triple.y : axis == 2 ? triple.z : fallback;
}

} // namespace detail

template <class T, int N> struct Vector : detail::Storage<T, N> {
  Vector() = default;

  template <class Scalar, class = decltype(static_cast<T>(Scalar()))> Vector(Scalar value) {
    // OpenCL broadcasts a bool as -1 but a comparison as 1, and in C++ both are bool.
    static_assert(detail::IS_FLOAT<T> || !detail::IS_BOOL<Scalar>,
                  "on CUDA, cast a bool or a comparison to int before making it a vector");
    for (int i = 0; i < N; i++)
      this->lanes[i] = value;
  }

  template <class A, class B, class... Rest> Vector(A a, B b, Rest... rest) {
    static_assert(((detail::Traits<A>::WIDTH + detail::Traits<B>::WIDTH) + ... +
                   detail::Traits<Rest>::WIDTH) == N,
                  "a vector literal must have as many components as its type");
    int count = 0;
    append_lanes(count, a), append_lanes(count, b), (append_lanes(count, rest), ...);
  }

  template <class Part> void append_lanes(int &count, Part part) {
    for (int i = 0; i < detail::Traits<Part>::WIDTH; i++)
      this->lanes[count++] = detail::get_lane(part, i);
  }

#define OPENCL_VECTOR_OPERATOR(OPERATOR)                                                           \
  friend Vector operator OPERATOR(Vector a, Vector b) {                                            \
    for (int i = 0; i < N; i++)                                                                    \
      a.lanes[i] = a.lanes[i] OPERATOR b.lanes[i];                                                 \
    return a;                                                                                      \
  }                                                                                                \
  Vector &operator OPERATOR## = (Vector other) { return *this = *this OPERATOR other; }
  OPENCL_VECTOR_OPERATOR(+)
  OPENCL_VECTOR_OPERATOR(-)
  OPENCL_VECTOR_OPERATOR(*)
  OPENCL_VECTOR_OPERATOR(/)

  Vector operator-() const {
    return detail::map_lanes([](T x) { return T(-x); }, *this);
  }
};

template <class Type, class... Parts> inline auto make_vector(Parts... parts) {
  return Type(parts...);
}

// `a << b` is rewritten as `a << ShiftMarker{} << b`, and `a <<= b` as `a <<= ShiftMarker{} = b`.
template <class T> struct ShiftOperand {
  T value;
  template <class Count> constexpr auto operator<<(Count count) const {
    return detail::shift_value<true>(value, count);
  }
  template <class Count> constexpr auto operator>>(Count count) const {
    return detail::shift_value<false>(value, count);
  }
};
struct ShiftMarker {
  template <class T> constexpr ShiftOperand<T> operator=(T count) const { return {count}; }
};
template <class T> constexpr ShiftOperand<T> operator<<(T value, ShiftMarker) { return {value}; }
template <class T> constexpr ShiftOperand<T> operator>>(T value, ShiftMarker) { return {value}; }
template <class T, class Count> inline T &operator<<=(T &value, ShiftOperand<Count> count) {
  return value = detail::shift_value<true>(value, count.value);
}
template <class T, class Count> inline T &operator>>=(T &value, ShiftOperand<Count> count) {
  return value = detail::shift_value<false>(value, count.value);
}

inline size_t get_local_id(uint axis) { return detail::get_component(axis, threadIdx, 0); }
inline size_t get_local_size(uint axis) { return detail::get_component(axis, blockDim, 1); }
inline size_t get_group_id(uint axis) { return detail::get_component(axis, blockIdx, 0); }
inline size_t get_num_groups(uint axis) { return detail::get_component(axis, gridDim, 1); }
inline size_t get_global_size(uint axis) { return get_num_groups(axis) * get_local_size(axis); }
inline size_t get_global_id(uint axis) {
  return get_group_id(axis) * get_local_size(axis) + get_local_id(axis);
}

inline void barrier(uint) { __syncthreads(); }

template <class T, class U> inline T atomic_add(volatile T *address, U value) {
  return atomicAdd(const_cast<T *>(address), T(value));
}

// CUDA has several of these names too, for other types or with other meanings.
#define OPENCL_BINARY(name, result)                                                                \
  template <class X, class Y> inline auto name(X first, Y second) {                                \
    return detail::map_lanes([](auto x, auto y) { return decltype(x)(result); }, first, second);   \
  }
#define OPENCL_TERNARY(name, result)                                                               \
  template <class X, class Y, class Z> inline auto name(X first, Y second, Z third) {              \
    const auto function = [](auto x, auto y, auto z) { return decltype(x)(result); };              \
    return detail::map_lanes(function, first, second, third);                                      \
  }
OPENCL_BINARY(min, detail::get_min(x, y))
OPENCL_BINARY(max, detail::get_max(x, y))
OPENCL_BINARY(step, (y < x ? 0 : 1))
OPENCL_BINARY(hadd, (x >> 1) + (y >> 1) + (x & y & 1))
OPENCL_BINARY(rhadd, (x >> 1) + (y >> 1) + ((x | y) & 1))
OPENCL_BINARY(mul24, (x * y))
OPENCL_TERNARY(mad, detail::multiply_add(x, y, z))
OPENCL_TERNARY(clamp, detail::get_min(detail::get_max(x, y), z))

// CUDA's gives 3 bits of the quotient, and OpenCL requires 7.
template <class... Operands> void remquo(Operands...) = delete;

template <class T> inline auto abs(T value) {
  return detail::map_lanes([](auto x) { return detail::get_magnitude(x); }, value);
}

template <class T> inline int any(T value) {
  int result = 0;
  for (int i = 0; i < detail::Traits<T>::WIDTH; i++)
    result |= detail::get_lane(value, i) < 0;
  return result;
}

template <class T> inline int all(T value) {
  int result = 1;
  for (int i = 0; i < detail::Traits<T>::WIDTH; i++)
    result &= detail::get_lane(value, i) < 0;
  return result;
}

// The low byte is the rounding mode's letter.
enum Conversion {
  conversion = 0,
  conversion_rte = 'e',
  conversion_rtz = 'z',
  conversion_rtp = 'p',
  conversion_rtn = 'n',
  conversion_sat = 256,
  conversion_sat_rte = 256 + 'e',
  conversion_sat_rtz = 256 + 'z',
  conversion_sat_rtp = 256 + 'p',
  conversion_sat_rtn = 256 + 'n'
};

// N is 0 for a scalar.
template <class T, int N> using Converted = typename detail::Select<N == 0, T, Vector<T, N>>::Type;

template <class To, Conversion KIND, class From> inline To convert(From value) {
  static_assert(detail::Traits<To>::WIDTH == detail::Traits<From>::WIDTH,
                "a conversion cannot change the number of components");
  typedef typename detail::Traits<To>::Element Element;
  return detail::map_lanes(
      [](auto x) { return detail::convert_lane<Element, (KIND >= 256), KIND % 256>(x); }, value);
}

template <int N, class T> inline Vector<T, N> vload(size_t index, const T *source) {
  Vector<T, N> vector;
  for (int i = 0; i < N; i++)
    vector.lanes[i] = source[index * N + i];
  return vector;
}

template <int N, class T> inline void vstore(Vector<T, N> vector, size_t index, T *destination) {
  constexpr int ALIGNMENT = N == 3 ? sizeof(T) : sizeof vector < 16 ? sizeof vector : 16;
  struct alignas(ALIGNMENT) Aligned {
    T lanes[N];
  } aligned;
  for (int i = 0; i < N; i++)
    aligned.lanes[i] = vector.lanes[i];
  destination += index * N;
  // One wide store is allowed only at an aligned address.
  if ((size_t)destination % ALIGNMENT == 0)
    *(Aligned *)destination = aligned;
  else
    for (int i = 0; i < N; i++)
      destination[i] = vector.lanes[i];
}

} // namespace opencl
