// Parses a generated catalogue, queries it with XPath, edits it and writes it out.
#include "common/inputs.h"
#include "pugixml.hpp"
#include <malloc.h>
#include <string>

struct ChecksumWriter : pugi::xml_writer {
  void write(const void *bytes, size_t size) override { checksum_bytes(bytes, size); }
};

static std::string words(size_t size) {
  std::string text(size, ' ');
  fill_text(&text[0], size);
  return text;
}

int main() {
  // Keeps freed pages, so that rounds are not spent on page faults.
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  std::string xml = "<?xml version='1.0'?><catalogue>";
  for (int id = 0; id < 1500; id++) {
    xml += "\n <book id='b" + std::to_string(id) + "' shelf='" + char('a' + random_below(8)) + "'>";
    xml += "<title>" + words(30) + "</title>";
    for (int count = 1 + random_below(3); count > 0; count--)
      xml += "<author role='writer'>" + words(14) + "</author>";
    xml += "<summary>" + words(40 + random_below(300));
    xml += " &amp; " + words(40) + "</summary></book>";
  }
  xml += "</catalogue>";

  ChecksumWriter writer;
  for (int round = 0; round < 900; round++) {
    pugi::xml_document document;
    if (!document.load_buffer(xml.data(), xml.size()))
      return 1;
    for (const char *query : {"/*/*[@shelf='c']/title", "/catalogue/book[count(*) > 4]"})
      for (pugi::xpath_node found : document.select_nodes(query)) {
        checksum_u64(found.node().offset_debug());
        found.node().append_attribute("seen") = "yes";
      }
    if (round % 6 == 0)
      document.save(writer);
  }
  print_checksum("xml");
}
