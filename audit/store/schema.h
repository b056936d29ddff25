/* schema.h - the tables and views, and the steps from each version to the next. For audit/ alone.
 */
#pragma once

#include "audit/store/open.h"

/* A query can use a partial index only if it repeats the index's condition. */
#define SCHEMA_NOTABLE "facts & 2097152"
#define SCHEMA_HELD "facts & 14438144"           /* FACT_HELD */
#define SCHEMA_OUTWARD "facts & 131941395333148" /* FACT_OUTWARD */
#define SCHEMA_TEXT_SIZE "length(CAST(ifnull(target, '') || ifnull(extra, '') AS BLOB))"
#define SCHEMA_SHORT SCHEMA_TEXT_SIZE " < 900" /* a copy in an index needs no page to itself */
#define SCHEMA_SHORT_COMMAND "facts = 4096 AND length(CAST(target AS BLOB)) < 900"
#define SCHEMA_LONG "facts & 131941409771292 AND " SCHEMA_TEXT_SIZE " >= 900"

/* How long to wait for a program that locks the database without taking gatehouse's own lock. */
enum { SCHEMA_TIMEOUT_MS = 10000 };

/* From this version on there are shelves, and indexes that hold copies. */
enum { SCHEMA_COPIES = 2 };

/* Sets the connection up and brings the file to this release's version. One that cannot be written,
 * or has no room to grow, keeps its own, so all of audit/ works with each. db_end follows. */
void schema_prepare(struct audit *audit);

/* Returns the file's version, and notes it in the connection. */
int64_t schema_refuse_newer(struct audit *audit);

/* Fails unless every table, index and view is as the file's version has it. */
void schema_check(struct audit *audit);
