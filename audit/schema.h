/* schema.h - the tables and views, and the steps from each version to the next. For audit/ alone.
 */
#pragma once

#include "audit/store.h"

/* How long to wait for a program that locks the database without taking gatehouse's own lock. */
enum { SCHEMA_PATIENCE_MS = 10000 };

/* Sets the connection up and brings the file to this release's version. db_end follows. */
void schema_prepare(struct audit *audit);

/* Returns the file's version. */
int64_t schema_refuse_newer(struct audit *audit);

/* Fails unless every table, index and view is as this release makes it. */
void schema_check(struct audit *audit);
