/* grid.h - a listing in aligned columns. Cells may be hostile, and are made safe as they are added.
 */
#pragma once

#include "share/base/words.h"

struct grid {
    size_t columns;
    struct words cells;
};

#define AUTO_GRID AUTO(grid_release)

/* Adds the next cell, row by row. */
void grid_add(struct grid *grid, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* headings ends with NULL, and sets the number of columns. */
void grid_start(struct grid *grid, const char *const *headings);
void grid_print(const struct grid *grid);
void grid_release(struct grid *grid);
