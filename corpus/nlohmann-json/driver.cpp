// Writes and reads generated records as JSON text, CBOR and MessagePack.
#include "common/inputs.h"
#include <nlohmann/json.hpp>

using nlohmann::json;

// Small blocks are recycled by size, to keep the time out of malloc.
static void *free_blocks[257];

void *operator new(size_t size) {
  size_t units = (size + 15) / 16;
  if (units > 256 || !free_blocks[units])
    return malloc(units * 16);
  void *block = free_blocks[units];
  memcpy(&free_blocks[units], block, sizeof block);
  return block;
}

void operator delete(void *block) noexcept { free(block); }

void operator delete(void *block, size_t size) noexcept {
  size_t units = (size + 15) / 16;
  if (!block || units == 0 || units > 256)
    return free(block);
  memcpy(block, &free_blocks[units], sizeof block);
  free_blocks[units] = block;
}

static json generate() {
  json records = json::array();
  for (int id = 0; id < 150; id++) {
    std::string text(20 + random_below(300), ' ');
    fill_text(&text[0], text.size());
    json record;
    record["id"] = id;
    record["text"] = text + "\u00e9\u20ac";
    record["active"] = random_below(2) == 0;
    for (int i = 0; i < 6; i++)
      record["position"].push_back(random_below(1000000) / 100.0);
    for (int i = 0; i < 60; i++)
      record["counts"].push_back(int(random_below(1u << random_below(24))) - 20);
    records.push_back(std::move(record));
  }
  return records;
}

int main() {
  const json document = generate();
  for (int round = 0; round < 300; round++) {
    std::string text = document.dump(round % 4 ? -1 : 2, ' ', round % 2);
    checksum_bytes(text.data(), text.size());
    if (round % 3 == 0)
      checksum_u64(json::parse(text) == document);
  }
  print_checksum("text");
  for (int round = 0; round < 200; round++) {
    std::vector<uint8_t> bytes = json::to_cbor(document);
    checksum_bytes(bytes.data(), bytes.size());
    bytes = json::to_msgpack(json::from_cbor(bytes));
    checksum_bytes(bytes.data(), bytes.size());
    checksum_u64(json::from_msgpack(bytes) == document);
  }
  print_checksum("binary");
}
