/* schema.h - the tables, indexes and views, and the migrations between versions. Internal to
 * audit/. Call from the thread that is using the connection. */
#pragma once

#include "audit/store/audit_open.h"

/* A query can use a partial index only if it repeats the index's condition. */
#define SCHEMA_NOTABLE "facts & 2097152"
#define SCHEMA_HELD "facts & 14438144"           /* ENTRY_HELD */
#define SCHEMA_OUTWARD "facts & 131941395333148" /* ENTRY_OUTWARD */
#define SCHEMA_TEXT_SIZE "length(CAST(ifnull(target, '') || ifnull(extra, '') AS BLOB))"
#define SCHEMA_SHORT SCHEMA_TEXT_SIZE " < 900" /* fits an index page without overflow */
#define SCHEMA_SHORT_COMMAND "facts = 4096 AND length(CAST(target AS BLOB)) < 900"
#define SCHEMA_LONG "facts & 131941409771292 AND " SCHEMA_TEXT_SIZE " >= 900"

/* How long to wait for a program that locks the database without taking gatehouse's own lock. */
enum { SCHEMA_TIMEOUT_MS = 10000 };

/* The first version with the text index and with covering indexes. */
enum { SCHEMA_COVERING = 2 };

/* Configures the connection and migrates the file to this release's version. A file that is
 * read-only or has no room to grow keeps its version, so all of audit/ must handle every
 * version. The caller then calls db_end. */
void schema_prepare(struct audit *audit);

/* Returns the file's version and stores it in the connection. Fails if it is newer than ours. */
int64_t schema_refuse_newer(struct audit *audit);

/* Fails unless every table, index and view is as the file's version has it. */
void schema_check(struct audit *audit);
