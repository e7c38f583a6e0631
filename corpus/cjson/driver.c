// Prints, parses, minifies, compares and patches a generated JSON document.
#include "cJSON.h"
#include "cJSON_Utils.h"
#include "common/inputs.h"

// Nodes come from an arena, to keep the time out of malloc.
static _Alignas(16) char arena[32 << 20];
static size_t arena_used;

static void *arena_allocate(size_t size) {
  void *block = arena + arena_used;
  arena_used += (size + 15) & ~(size_t)15;
  return arena_used <= sizeof arena ? block : NULL;
}

static void arena_release(void *block) { (void)block; }

// Numbers are rare because cJSON converts them in libc.
static cJSON *generate(int depth) {
  char text[300] = {0};
  if (depth == 0) {
    if (random_below(1500) == 0)
      return cJSON_CreateNumber(random_below(100000));
    if (random_below(6) == 0)
      return cJSON_CreateBool(random_below(2));
    fill_text(text, 5 + random_below(290));
    return cJSON_CreateString(text);
  }
  cJSON *node = depth == 3 ? cJSON_CreateArray() : cJSON_CreateObject();
  for (int i = 0, count = depth == 3 ? 40 : 4 + random_below(12); i < count; i++) {
    fill_text(text, 8);
    text[8] = 'a' + i % 26;
    cJSON *child = generate(depth == 2 && i % 2 ? 0 : depth - 1);
    if (depth == 3)
      cJSON_AddItemToArray(node, child);
    else
      cJSON_AddItemToObject(node, text, child);
  }
  return node;
}

static void checksum_json(const cJSON *node) {
  char *text = cJSON_PrintUnformatted(node);
  checksum_bytes(text, strlen(text));
}

int main(void) {
  cJSON_InitHooks(&(cJSON_Hooks){arena_allocate, arena_release});
  cJSON *document = generate(3);
  size_t document_end = arena_used;
  for (int round = 0; round < 170; round++) {
    arena_used = document_end;
    char *text = cJSON_PrintBuffered(document, 2 << 20, 1);
    cJSON *edited = cJSON_Parse(text);
    cJSON_Minify(text);
    checksum_bytes(text, strlen(text));
    cJSON *original = cJSON_Parse(text);
    checksum_u64(cJSON_Compare(original, edited, 0));
    cJSON_ReplaceItemInArray(edited, round % 40, generate(2));
    cJSON *patches = cJSONUtils_GeneratePatches(original, edited);
    checksum_json(patches);
    checksum_u64(cJSONUtils_ApplyPatches(original, patches));
    checksum_json(cJSON_GetArrayItem(original, round % 40));
    cJSON_Delete(original);
    cJSON_Delete(edited);
  }
  print_checksum("json");
  return 0;
}
