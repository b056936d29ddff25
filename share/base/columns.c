#include "share/base/columns.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <stdarg.h>
#include <wchar.h>

void columns_add(struct columns *grid, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    va_list values;
    va_start(values, format);
    if (vasprintf(&text, format, values) < 0)
        abort();
    va_end(values);
    string_list_give(&grid->cells, text_safe(text));
}

void columns_start(struct columns *grid, const char *const *headings)
{
    for (; headings[grid->columns]; grid->columns++)
        string_list_add(&grid->cells, headings[grid->columns]);
}

static int width_of(const char *text)
{
    int width = 0;
    uint32_t character;
    for (size_t left = strlen(text), size; left && (size = text_decode(text, left, &character));) {
        int cells = wcwidth((wchar_t)character);
        width += cells < 0 ? 1 : cells;
        text += size;
        left -= size;
    }
    return width;
}

void columns_print(const struct columns *grid)
{
    AUTO_FREE int *widths = memory_new(grid->columns * sizeof *widths);
    for (size_t i = 0; i < grid->cells.count; i++) {
        int width = width_of(grid->cells.items[i]);
        if (width > widths[i % grid->columns])
            widths[i % grid->columns] = width;
    }
    for (size_t i = 0; i < grid->cells.count; i++) {
        const char *cell = grid->cells.items[i];
        size_t column = i % grid->columns;
        if (column + 1 == grid->columns)
            puts(cell);
        else
            printf("%s%*s", cell, widths[column] - width_of(cell) + 2, "");
    }
}

void columns_release(struct columns *grid)
{
    string_list_release(&grid->cells);
}
