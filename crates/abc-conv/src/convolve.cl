// The convolution kernel, for OpenCL and CUDA. settings.rs documents the tunable
// macros, and problem.rs defines the others. Channels are interleaved within a
// row, so adjacent filter columns are `channels` samples apart.

// BAKE is this setting's key in tuning caches and in JSON output.
#define SPECIALIZATION_LEVEL BAKE

#define CONCAT_TOKENS(a, b, c) a##b##c
#define CONCAT(a, b, c) CONCAT_TOKENS(a, b, c)

#if LANES == 1
#define FloatN float
#define LOAD(source) ((float)*(source))
#define STORE(lanes, destination) (*(destination) = (lanes))
#define ROUND CONCAT(convert_, OutputType, _sat_rte)
#else
#define FloatN CONCAT(float, LANES, )
#define LOAD(source) CONCAT(convert_float, LANES, )(CONCAT(vload, LANES, )(0, source))
#define STORE(lanes, destination) CONCAT(vstore, LANES, )(lanes, 0, destination)
#define ROUND CONCAT(convert_, CONCAT(OutputType, LANES, ), _sat_rte)
#endif

#if UNROLL
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED
#endif

#if SPECIALIZATION_LEVEL
#define SPECIALIZED(argument, constant) (constant)
#else
#define SPECIALIZED(argument, constant) (argument)
#endif

#define STRIDE SPECIALIZED(channels, CHANNELS)
#define ROWS SPECIALIZED(rows, FILTER_ROWS)
#define COLUMNS SPECIALIZED(columns, FILTER_COLUMNS)
#define ROW_BEGIN (TRIM ? SPECIALIZED(first_row, FIRST_ROW) : 0)
#define ROW_END (TRIM ? SPECIALIZED(end_row, END_ROW) : ROWS)
#define COLUMN_BEGIN (TRIM ? SPECIALIZED(first_column, FIRST_COLUMN) : 0)
#define COLUMN_END (TRIM ? SPECIALIZED(end_column, END_COLUMN) : COLUMNS)

// The weights, followed by the vertical and horizontal factors of a separable filter.
#if SPECIALIZATION_LEVEL == 2
__constant float constant_weights[] = {WEIGHTS};
#define WEIGHT(index) constant_weights[index]
#elif LOCAL_FILTER
#define WEIGHT(index) local_weights[index]
#else
#define WEIGHT(index) weights[index]
#endif

// Loads LANES samples. Those outside the image are zero.
static FloatN load_checked(__global const InputType *in, int height, int width, int y, int x) {
  if (y < 0 || y >= height || x <= -LANES || x >= width)
    return 0.0f;
  const int index = y * width + x;
#if LANES == 1
  return LOAD(in + index);
#else
  float lanes[LANES];
  // Multiplying by zero, as below, would not remove an infinity or a NaN.
  if (SAMPLES_ARE_FINITE ? index < 0 || index > height * width - LANES
                         : x < 0 || x > width - LANES) {
    _Pragma("unroll 1") for (int i = 0; i < LANES; i++) lanes[i] =
        x + i >= 0 && x + i < width ? in[index + i] : 0;
    return LOAD(lanes);
  }
  // Lanes beyond either end of the row hold the adjacent row's samples: mask them.
  _Pragma("unroll") for (int i = 0; i < LANES; i++) lanes[i] = i;
  const FloatN lane_indices = LOAD(lanes);
  return LOAD(in + index) * step((FloatN)(float)-x, lane_indices) *
         step(lane_indices, (FloatN)(float)(width - 1 - x));
#endif
}

// The samples under row r and column l of the filter, for a thread's first row.
#define LOAD_CHECKED(r, l) load_checked(in, height, width, y0 + (r), x0 + (l) * STRIDE)
#define LOAD_UNCHECKED(r, l) LOAD(in + (y0 + (r)) * width + x0 + (l) * STRIDE)
#define LOAD_TILED(r, l)                                                                           \
  LOAD(&tile[ty * THREAD_ROWS + (r) - ROW_BEGIN][tx * LANES + ((l) - COLUMN_BEGIN) * STRIDE])

// Zero weights are skipped if they are compile-time constants, or if a sample may be
// infinite, since 0 * infinity is NaN.
#define IS_USED(weight) ((SPECIALIZATION_LEVEL < 2 && SAMPLES_ARE_FINITE) || (weight) != 0)

// Adds `samples`, from input row r, to each of the thread's output rows that depends on it.
#define ADD_TO_SUMS(samples, r, first, pitch)                                                      \
  _Pragma("unroll") for (int p = 0; p < THREAD_ROWS; p++) {                                        \
    if (THREAD_ROWS > 1 && (r - p < ROW_BEGIN || r - p >= ROW_END))                                \
      continue;                                                                                    \
    const float weight = WEIGHT(first + (r - p) * pitch);                                          \
    if (IS_USED(weight))                                                                           \
      sums[p] += samples * weight;                                                                 \
  }

#define ACCUMULATE(FETCH, ROW_LOOP)                                                                \
  ROW_LOOP for (int r = ROW_BEGIN; r < ROW_END + THREAD_ROWS - 1; r++) {                           \
    FloatN row_sum = 0.0f;                                                                         \
    UNROLLED for (int l = COLUMN_BEGIN; l < COLUMN_END; l++) {                                     \
      const FloatN samples = FETCH(r, l);                                                          \
      if (!SEPARABLE) {                                                                            \
        ADD_TO_SUMS(samples, r, l, COLUMNS)                                                        \
      } else if (IS_USED(WEIGHT(ROWS * COLUMNS + ROWS + l))) {                                     \
        row_sum += samples * WEIGHT(ROWS * COLUMNS + ROWS + l);                                    \
      }                                                                                            \
    }                                                                                              \
    if (SEPARABLE)                                                                                 \
      ADD_TO_SUMS(row_sum, r, ROWS * COLUMNS, 1)                                                   \
  }

// `width` is in samples.
__kernel void convolve(__global OutputType *restrict out, __global const InputType *restrict in,
                       __global const float *restrict weights, int height, int width, int channels,
                       int rows, int columns, int anchor_row, int anchor_column, int first_row,
                       int end_row, int first_column, int end_column) {
  const int x = get_global_id(0) * LANES, y = get_global_id(1) * THREAD_ROWS;
  const int x0 = x - SPECIALIZED(anchor_column, ANCHOR_COLUMN) * STRIDE,
            y0 = y - SPECIALIZED(anchor_row, ANCHOR_ROW);

#if LOCAL_FILTER || TILE
  const int tx = get_local_id(0), ty = get_local_id(1);
#if LOCAL_FILTER
  __local float local_weights[WEIGHT_COUNT];
  for (int index = ty * BLOCK_X + tx; index < WEIGHT_COUNT; index += BLOCK_X * BLOCK_Y)
    local_weights[index] = weights[index];
#endif
#if TILE
  __local float tile[TILE_ROWS][TILE_COLUMNS];
  for (int r = ty; r < TILE_ROWS; r += BLOCK_Y)
    for (int c = tx * LANES; c < TILE_COLUMNS; c += BLOCK_X * LANES)
      STORE(load_checked(in, height, width, y0 - ty * THREAD_ROWS + ROW_BEGIN + r,
                         x0 - tx * LANES + COLUMN_BEGIN * STRIDE + c),
            &tile[r][c]);
#endif
  barrier(CLK_LOCAL_MEM_FENCE);
#endif

  if (x >= width || y >= height)
    return;
  FloatN sums[THREAD_ROWS];
  _Pragma("unroll") for (int p = 0; p < THREAD_ROWS; p++) sums[p] = 0.0f;

#if TILE
  ACCUMULATE(LOAD_TILED, UNROLLED)
#elif HOIST
  if (y0 + ROW_BEGIN >= 0 && y0 + ROW_END + THREAD_ROWS - 1 <= height &&
      x0 + COLUMN_BEGIN * STRIDE >= 0 && x0 + (COLUMN_END - 1) * STRIDE + LANES <= width) {
    ACCUMULATE(LOAD_UNCHECKED, UNROLLED)
  } else {
    ACCUMULATE(LOAD_CHECKED, _Pragma("unroll 1"))
  }
#else
  ACCUMULATE(LOAD_CHECKED, UNROLLED)
#endif

  _Pragma("unroll") for (int p = 0; p < THREAD_ROWS; p++) {
    if (y + p >= height)
      break;
    __global OutputType *destination = out + (y + p) * width + x;
#if OUT_IS_FLOAT
#define RESULT sums[p]
#else
#define RESULT ROUND(sums[p])
#endif
    if (x + LANES <= width) {
      STORE(RESULT, destination);
    } else {
      OutputType lanes[LANES];
      STORE(RESULT, lanes);
      _Pragma("unroll 1") for (int i = 0; i < width - x; i++) destination[i] = lanes[i];
    }
  }
}
