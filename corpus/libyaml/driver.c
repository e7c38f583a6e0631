// Emits a generated document with every scalar style, then loads and emits it again and again.
#include "common/inputs.h"
#include <yaml.h>

static unsigned char text[1 << 20];

static int generate(yaml_document_t *document, int depth) {
  unsigned char words[400];
  if (depth == 0) {
    int size = 10 + random_below(390);
    yaml_scalar_style_t style = random_below(6);
    fill_text(words, size);
    for (int i = 0; style <= YAML_PLAIN_SCALAR_STYLE && i < size; i++)
      if (words[i] == '\n')
        words[i] = ' ';
    return yaml_document_add_scalar(document, NULL, words, size, style);
  }
  int flow = depth == 1 && random_below(4) == 0;
  int node = depth % 2
                 ? yaml_document_add_mapping(
                       document, NULL, flow ? YAML_FLOW_MAPPING_STYLE : YAML_BLOCK_MAPPING_STYLE)
                 : yaml_document_add_sequence(document, NULL, YAML_BLOCK_SEQUENCE_STYLE);
  for (int i = 0; i < 8; i++) {
    int child = generate(document, depth - 1);
    if (depth % 2) {
      fill_text(words, 6);
      int key = yaml_document_add_scalar(document, NULL, words, 6, YAML_ANY_SCALAR_STYLE);
      yaml_document_append_mapping_pair(document, node, key, child);
    } else {
      yaml_document_append_sequence_item(document, node, child);
    }
  }
  return node;
}

int main(void) {
  yaml_document_t document;
  yaml_document_initialize(&document, NULL, NULL, NULL, 0, 0);
  generate(&document, 3);
  for (int round = 0; round < 230; round++) {
    yaml_emitter_t emitter;
    yaml_parser_t parser;
    size_t size = 0;
    yaml_emitter_initialize(&emitter);
    yaml_emitter_set_output_string(&emitter, text, sizeof text, &size);
    yaml_emitter_set_width(&emitter, 60 + round % 40);
    if (round % 4 == 0)
      yaml_emitter_set_encoding(&emitter, YAML_UTF16LE_ENCODING);
    if (!yaml_emitter_dump(&emitter, &document) || !yaml_emitter_close(&emitter))
      return 1;
    yaml_emitter_delete(&emitter);
    checksum_bytes(text, size);
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, text, size);
    if (!yaml_parser_load(&parser, &document))
      return 1;
    yaml_parser_delete(&parser);
  }
  yaml_document_delete(&document);
  print_checksum("yaml");
  return 0;
}
