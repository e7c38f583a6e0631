// Fills an in-memory database, then runs each kind of statement for about the same time.
#include "common/inputs.h"
#include "sqlite3.h"
#include <stdlib.h>

static sqlite3 *database;

static int checksum_row(void *unused, int count, char **values, char **names) {
  for (int i = 0; i < count; i++)
    if (values[i])
      checksum_bytes(values[i], strlen(values[i]));
  return 0;
}

static void run(const char *label, int times, const char *sql) {
  while (times-- > 0)
    if (sqlite3_exec(database, sql, checksum_row, NULL, NULL) != SQLITE_OK) {
      fprintf(stderr, "%s: %s\n", label, sqlite3_errmsg(database));
      exit(1);
    }
  checksum_u64(sqlite3_total_changes(database));
  print_checksum(label);
}

static void random_words(sqlite3_context *context, int count, sqlite3_value **arguments) {
  char text[64];
  int size = sqlite3_value_int(arguments[0]);
  fill_text(text, size);
  sqlite3_result_text(context, text, size, SQLITE_TRANSIENT);
}

int main(void) {
  sqlite3_open(":memory:", &database);
  sqlite3_create_function(database, "words", 1, SQLITE_UTF8, NULL, random_words, NULL, NULL);
  run("insert", 1,
      "CREATE TABLE customer(id INTEGER PRIMARY KEY, name TEXT, region INT);"
      "CREATE TABLE sale(id INTEGER PRIMARY KEY, customer INT, amount INT, note TEXT);"
      "CREATE INDEX by_customer ON sale(customer, amount);"
      "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 55000)"
      " INSERT INTO sale SELECT i, i * 7919 % 3001, i * i % 997, words(30) FROM n;"
      "INSERT INTO customer SELECT id, words(12), amount % 20 FROM sale WHERE id <= 3000;"
      "CREATE INDEX by_note ON sale(note);");
  run("join", 3,
      "SELECT region, count(*), sum(amount), max(note) FROM sale"
      " JOIN customer ON customer.id = sale.customer GROUP BY region");
  run("text", 5,
      "SELECT count(*), sum(length(replace(upper(note), 'E', 'ee'))), sum(instr(note, 'ta'))"
      " FROM sale WHERE note LIKE '%e%t%' OR note GLOB '*[a-d]o*'");
  run("window", 2,
      "SELECT sum(running * place) FROM (SELECT sum(amount) OVER w AS running,"
      " rank() OVER w AS place FROM sale WINDOW w AS (PARTITION BY customer ORDER BY amount))");
  run("prepare", 9000,
      "SELECT name, amount + 1, CASE WHEN region > 3 THEN 'far' ELSE 'near' END"
      " FROM customer c JOIN sale s ON s.customer = c.id"
      " WHERE c.id = 17 AND amount BETWEEN 100 AND 300 ORDER BY amount LIMIT 2");
  run("update", 2,
      "UPDATE sale SET amount = (amount * 31 + id) % 997 WHERE id % 3 = 0;"
      "DELETE FROM sale WHERE amount % 5 = 0;"
      "SELECT count(DISTINCT amount), sum(amount) FROM sale;");
  run("check", 1, "PRAGMA integrity_check");
  return sqlite3_close(database);
}
