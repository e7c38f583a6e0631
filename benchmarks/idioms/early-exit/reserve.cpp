// A buffer's capacity check, whose slow path allocates and may throw.
#include "../common.h"
#include <stdexcept>
#include <string>
#include <vector>

struct Buffer {
  std::vector<int> storage;
  size_t size = 0, capacity = 0;
  void reserve(size_t extra);
};

void Buffer::reserve(size_t extra) {
  if (size + extra <= capacity)
    return;
  if (size + extra > 1 << 28)
    throw std::length_error("cannot add " + std::to_string(extra) + " elements to a buffer of " +
                            std::to_string(size));
  capacity = 2 * (size + extra);
  storage.resize(capacity);
}

KERNEL void append_differences(Buffer &buffer, const std::vector<int> &values) {
  int previous = 0;
  for (int value : values) {
#ifdef BY_HAND
    if (buffer.size + 1 > buffer.capacity)
      buffer.reserve(1);
#else
    buffer.reserve(1);
#endif
    buffer.storage[buffer.size++] = value - previous;
    previous = value;
  }
}

int main() {
  std::vector<int> values(2000);
  for (int &value : values)
    value = get_random_below(1000);
  Buffer buffer;
  REPEAT(13000) {
    buffer.size = 0;
    append_differences(buffer, values);
  }
  add_checksum_bytes(buffer.storage.data(), 4 * buffer.size);
  print_checksum();
}
