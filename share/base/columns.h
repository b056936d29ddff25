/* columns.h - a listing in aligned columns. Cells may be hostile, and are made safe as they are
 * added.
 */
#pragma once

#include "share/base/string_list.h"

struct columns {
    size_t columns;
    struct string_list cells;
};

#define AUTO_GRID AUTO(columns_release)

/* Adds the next cell, row by row. */
void columns_add(struct columns *grid, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* headings ends with NULL, and sets the number of columns. */
void columns_start(struct columns *grid, const char *const *headings);
void columns_print(const struct columns *grid);
void columns_release(struct columns *grid);
