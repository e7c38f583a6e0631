// Quantises signed coefficients, by std::transform.
#include "../common.h"
#include <algorithm>
#include <vector>

KERNEL void quantize(const std::vector<int> &in, std::vector<int> &out, int step) {
#ifdef BY_HAND
  if (step > 1) {
    int shift = 63 - __builtin_clz(step - 1);
    uint32_t multiplier = (1ul << shift) / step + 1;
    std::transform(in.begin(), in.end(), out.begin(), [=](int x) {
      uint32_t sign = x >> 31, magnitude = (x ^ sign) - sign;
      return int((uint32_t(uint64_t(magnitude) * multiplier >> shift) ^ sign) - sign);
    });
    return;
  }
#endif
  std::transform(in.begin(), in.end(), out.begin(), [step](int x) { return x / step; });
}

int main() {
  std::vector<int> in(2000), out(2000);
  std::generate(in.begin(), in.end(), [] { return int(get_random()) >> 12; });
  REPEAT(18000) {
    quantize(in, out, 2 + repetition % 200);
    add_checksum(out[repetition % 2000]);
  }
  add_checksum_bytes(out.data(), 4 * out.size());
  print_checksum();
}
