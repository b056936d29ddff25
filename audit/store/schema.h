/* schema.h - the tables, indexes and views, and the steps from each format to the next. Internal
 * to audit/. Call from the thread that is using the connection. */
#pragma once

#include "audit/store/entry.h"

enum { SCHEMA_VERSION = 3 };

/* There are two partial indexes for filters: one over all but the commonest entries, and a much
 * smaller one over those that are no plain file access. An entry is in one if it has any of its
 * flags. SQLite uses a partial index only for a query that repeats its condition. */
#define SCHEMA_UNCOMMON "facts & ~2130804737"
#define SCHEMA_UNCOMMON_FLAGS (~INT64_C(2130804737))
#define SCHEMA_RARE "facts & ~8796078583811"
#define SCHEMA_RARE_FLAGS (~INT64_C(8796078583811))

#define SCHEMA_DETAIL "facts = 4096 OR facts = 8192"
#define SCHEMA_PROMPT_OR_STEP "facts >> 51 & 15"
#define SCHEMA_ROUTINE "facts & 2097153 = 1" /* entry_is_routine */

/* The options of the table block_text; see blocks.h. */
#define SCHEMA_TEXT_OPTIONS "tokenize = 'trigram case_sensitive 1', detail = none, columnsize = 0"

/* The file's format, 0 if it is empty. Fails if it is newer than ours, or another program's. */
int64_t schema_version(struct audit *audit);

/* Brings the file to our format, within the caller's transaction. No entry changes. */
void schema_upgrade(struct audit *audit);

/* Fails unless every table, index and view is as schema_upgrade makes it. */
void schema_check(struct audit *audit);
