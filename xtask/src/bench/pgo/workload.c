// The benchmark's SQLite workload: inserts, index builds and queries on an in-memory database.
// Usage: workload SEED ROUNDS. Every round does the same work, and the checksum covers all results.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "sqlite3.h"

enum { CUSTOMERS = 4000, ORDERS = 30000 };

static sqlite3 *db;
static uint64_t state, checksum;

static int below(int limit) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) % limit;
}

static void check(int ok) {
    if (ok) return;
    fprintf(stderr, "workload: %s\n", sqlite3_errmsg(db));
    exit(1);
}

// Binds each parameter by its name: :n counts up, :c is a customer, :o an order, :v a value below
// 1000, and :w a word.
static void bind(sqlite3_stmt *statement, int n) {
    for (int index = sqlite3_bind_parameter_count(statement); index > 0; index--) {
        char kind = sqlite3_bind_parameter_name(statement, index)[1], word[24];
        if (kind == 'w') {
            int length = 4 + below(20);
            for (int i = 0; i < length; i++) word[i] = 'a' + below(26);
            sqlite3_bind_text(statement, index, word, length, SQLITE_TRANSIENT);
        } else {
            int limit = kind == 'c' ? CUSTOMERS : kind == 'o' ? ORDERS : 1000;
            sqlite3_bind_int(statement, index, kind == 'n' ? n : below(limit));
        }
    }
}

// Prepares a statement once and runs it `times` times.
static void run(int times, const char *sql) {
    sqlite3_stmt *statement;
    check(sqlite3_prepare_v2(db, sql, -1, &statement, NULL) == SQLITE_OK);
    for (int n = 0; n < times; n++) {
        bind(statement, n);
        while (sqlite3_step(statement) == SQLITE_ROW)
            for (int column = 0; column < sqlite3_column_count(statement); column++)
                for (const unsigned char *c = sqlite3_column_text(statement, column); c && *c; c++)
                    checksum = checksum * 31 + *c;
        check(sqlite3_reset(statement) == SQLITE_OK);
    }
    sqlite3_finalize(statement);
}

static void one_round(void) {
    check(sqlite3_open(":memory:", &db) == SQLITE_OK);
    run(1, "PRAGMA temp_store = MEMORY");
    run(1, "CREATE TABLE customers(id INTEGER PRIMARY KEY, name TEXT, region INT)");
    run(1, "CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INT, amount REAL, day INT, note TEXT)");
    run(1, "CREATE INDEX by_customer ON orders(customer)");

    run(1, "BEGIN");
    run(CUSTOMERS, "INSERT INTO customers VALUES(:n, :w, :v % 40)");
    run(ORDERS, "INSERT INTO orders VALUES(:n, :c, :v1 / 4.0, :v2, :w)");
    run(1, "COMMIT");
    run(1, "CREATE INDEX by_name ON customers(name)");
    run(1, "CREATE INDEX by_day ON orders(day, amount)");

    run(15000, "SELECT amount, note FROM orders WHERE id = :o");
    run(4000, "SELECT count(*), sum(amount) FROM orders WHERE customer = :c");
    run(2000, "SELECT id, name FROM customers WHERE name >= :w ORDER BY name LIMIT 5");
    run(60, "SELECT id, note FROM orders WHERE day BETWEEN :v AND :v + 10 ORDER BY note LIMIT 20");
    run(3, "SELECT count(*) FROM orders WHERE note LIKE '%' || substr(:w, 1, 2) || '%'");
    run(1, "SELECT region, count(*), avg(amount) FROM orders JOIN customers c ON c.id = customer "
           "GROUP BY region ORDER BY 2 DESC, 1");
    // Prepared anew each time, so that the parser and the planner get their share.
    for (int i = 0; i < 1500; i++)
        run(1, "SELECT name, max(amount) FROM customers c JOIN orders o ON o.customer = c.id "
               "WHERE c.id = :c AND day > :v GROUP BY name");

    run(1, "BEGIN");
    run(4000, "UPDATE orders SET amount = amount + 1, note = :w WHERE id = :o");
    run(400, "DELETE FROM orders WHERE customer = :c");
    run(1, "COMMIT");
    run(1, "SELECT count(*), total(amount) FROM orders");
    check(sqlite3_close(db) == SQLITE_OK);
}

int main(int argc, char **argv) {
    if (argc != 3) return fputs("usage: workload SEED ROUNDS\n", stderr), 2;
    for (int rounds = atoi(argv[2]); rounds > 0; rounds--) {
        state = atoi(argv[1]);
        one_round();
    }
    printf("%016llx\n", (unsigned long long)checksum);
}
