// Parses generated Markdown and renders it in each output format.
#include "cmark.h"
#include "common/inputs.h"
#include <stdlib.h>

static char text[1 << 17];
static size_t size;

static void append(const char *piece) {
  memcpy(text + size, piece, strlen(piece));
  size += strlen(piece);
}

static void append_words(size_t length) {
  fill_text(text + size, length);
  size += length;
  append("s");
}

static void generate(void) {
  static const char *const blocks[][2] = {{"", ""},
                                          {"## ", ""},
                                          {"> ", ""},
                                          {"- ", ""},
                                          {"1. ", ""},
                                          {"```c\n", "\n```"},
                                          {"<div>\n", "\n</div>"},
                                          {"", ""}};
  static const char *const spans[][2] = {{" *a", "* "},
                                         {" **a", "** "},
                                         {" `", "` "},
                                         {" [", "](/docs/page?a=1&b=2 \"title\") "},
                                         {" [", "][note] "},
                                         {" \"", "\" -- "},
                                         {" <b class=\"x\">", "</b> "},
                                         {" &amp; ", " caf\u00e9 "}};
  append("[note]: /notes\n\n");
  while (size < sizeof text - 2000) {
    const char *const *block = blocks[random_below(8)];
    append(block[0]);
    for (int count = 1 + random_below(4); count > 0; count--) {
      const char *const *span = spans[random_below(8)];
      append_words(20 + random_below(250));
      append(span[0]);
      append_words(5 + random_below(20));
      append(span[1]);
    }
    append(block[1]);
    append("\n\n");
  }
}

// Each document lives in an arena, to keep the time out of malloc. A block's size precedes it.
static size_t arena[4 << 20], arena_used;

static void *arena_resize(void *old, size_t bytes) {
  size_t *block = arena + arena_used + 1;
  arena_used += 2 + bytes / sizeof *arena;
  if (arena_used > sizeof arena / sizeof *arena)
    exit(1);
  block[-1] = bytes;
  if (old)
    memcpy(block, old, ((size_t *)old)[-1] < bytes ? ((size_t *)old)[-1] : bytes);
  return block;
}

static void *arena_zeroed(size_t count, size_t bytes) {
  return memset(arena_resize(NULL, count * bytes), 0, count * bytes);
}

static void arena_release(void *block) { (void)block; }

static void consume(const char *output) { checksum_bytes(output, strlen(output)); }

int main(void) {
  cmark_mem memory = {arena_zeroed, arena_resize, arena_release};
  generate();
  for (int round = 0; round < 360; round++) {
    int options = CMARK_OPT_VALIDATE_UTF8 | (round % 2 ? CMARK_OPT_SMART : 0);
    arena_used = 0;
    cmark_parser *parser = cmark_parser_new_with_mem(options, &memory);
    cmark_parser_feed(parser, text, size);
    cmark_node *document = cmark_parser_finish(parser);
    cmark_parser_free(parser);
    consume(cmark_render_html(document, options));
    if (round % 3 == 0)
      consume(cmark_render_xml(document, options));
    if (round % 9 == 0) {
      consume(cmark_render_man(document, options, 72));
      consume(cmark_render_latex(document, options, 72));
      consume(cmark_render_commonmark(document, options, 72));
    }
    cmark_node_free(document);
  }
  print_checksum("markdown");
  return 0;
}
