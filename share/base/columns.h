/* columns.h - prints a table in aligned columns. Cells may hold untrusted text, which is escaped as
 * it is added. */
#pragma once

#include "share/base/string_list.h"

struct columns {
    size_t columns;
    struct string_list cells;
};

#define AUTO_COLUMNS AUTO(columns_release)

/* Adds the next cell, row by row. */
void columns_add(struct columns *table, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* headings ends with NULL, and sets the number of columns. */
void columns_start(struct columns *table, const char *const *headings);
void columns_print(const struct columns *table);
void columns_release(struct columns *table);
