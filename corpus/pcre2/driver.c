// Compiles a set of patterns, then searches and rewrites generated UTF-8 text with them.
#include "common/inputs.h"
#include "pcre2.h"
#include <stdlib.h>

enum { SIZE = 40000, LINE = 400 };
static unsigned char text[SIZE], rewritten[4 * SIZE];

static const char *const patterns[] = {
    "\\b(?:the|and|tea|sea|not|into|its)\\w*",
    "(?i)[A-H][aeiou]{2,}[^\\s]*",
    "(?m)^(?<first>\\w+) (?:\\w+ ){2,5}(?<last>\\w+)$",
    "(?<=\\s)[a-z]+?(?=e\\s|t\\s)",
    "\\d+(?:\\.\\d+)?|[\\w.]+@[\\w.]+",
    "[\\p{Greek}\\p{Lu}\\x{400}-\\x{4ff}]+\\p{Ll}*",
    "s\\X{3,12}t",
};
enum { PATTERNS = sizeof patterns / sizeof *patterns };

static pcre2_code *compile(int index) {
  int error;
  PCRE2_SIZE offset;
  pcre2_code *code = pcre2_compile((PCRE2_SPTR)patterns[index], PCRE2_ZERO_TERMINATED, PCRE2_UTF,
                                   &error, &offset, NULL);
  if (!code)
    exit(1);
  return code;
}

static void search(const pcre2_code *code, pcre2_match_data *match, int use_dfa) {
  int workspace[1000];
  const PCRE2_SIZE *span = pcre2_get_ovector_pointer(match);
  for (const unsigned char *line = text; line < text + SIZE; line += LINE)
    for (PCRE2_SIZE at = 0;; at = span[1]) {
      int status = use_dfa ? pcre2_dfa_match(code, line, LINE, at, 0, match, NULL, workspace, 1000)
                           : pcre2_match(code, line, LINE, at, 0, match, NULL);
      checksum_u64(status);
      if (status < 0)
        break;
      checksum_u64(span[0] << 32 | span[1]);
    }
}

static void rewrite(const pcre2_code *code, pcre2_match_data *match) {
  PCRE2_SIZE size = sizeof rewritten;
  if (pcre2_substitute(code, text, SIZE, 0, PCRE2_SUBSTITUTE_GLOBAL | PCRE2_SUBSTITUTE_EXTENDED,
                       match, NULL, (PCRE2_SPTR) "<\\U$0\\E>", PCRE2_ZERO_TERMINATED, rewritten,
                       &size) < 0)
    exit(1);
  checksum_bytes(rewritten, size);
}

int main(void) {
  static const char *const inserts[] = {
      "\u03b1\u03b2\u03b3", "\u0434\u0430", " 3.14 ", "e\u0301", "@", "T"};
  fill_text(text, SIZE);
  for (int at = 0; at < SIZE; at += 40) {
    const char *insert = inserts[random_below(6)];
    memcpy(text + at, insert, strlen(insert));
  }
  for (int round = 0; round < 30000 * PATTERNS; round++) {
    size_t size;
    pcre2_code *code = compile(round % PATTERNS);
    pcre2_pattern_info(code, PCRE2_INFO_SIZE, &size);
    checksum_u64(size);
    pcre2_code_free(code);
  }
  print_checksum("compile");
  pcre2_match_data *match = pcre2_match_data_create(30, NULL);
  for (int round = 0; round < 28 * PATTERNS; round++) {
    pcre2_code *code = compile(round % PATTERNS);
    search(code, match, 0);
    if (round % 2)
      search(code, match, 1);
    if (round % 4 == 0)
      rewrite(code, match);
    pcre2_code_free(code);
  }
  print_checksum("search");
  return 0;
}
