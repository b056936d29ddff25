#include "share/base/columns.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <stdarg.h>
#include <wchar.h>

void columns_add(struct columns *table, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    va_list values;
    va_start(values, format);
    if (vasprintf(&text, format, values) < 0)
        abort();
    va_end(values);
    string_list_give(&table->cells, text_safe(text));
}

void columns_start(struct columns *table, const char *const *headings)
{
    for (; headings[table->columns]; table->columns++)
        string_list_add(&table->cells, headings[table->columns]);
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

void columns_print(const struct columns *table)
{
    AUTO_FREE int *widths = memory_new(table->columns * sizeof *widths);
    for (size_t i = 0; i < table->cells.count; i++) {
        int width = width_of(table->cells.items[i]);
        if (width > widths[i % table->columns])
            widths[i % table->columns] = width;
    }
    for (size_t i = 0; i < table->cells.count; i++) {
        const char *cell = table->cells.items[i];
        size_t column = i % table->columns;
        if (column + 1 == table->columns)
            puts(cell);
        else
            printf("%s%*s", cell, widths[column] - width_of(cell) + 2, "");
    }
}

void columns_release(struct columns *table)
{
    string_list_release(&table->cells);
}
