/* page.h - paragraphs of text, each with a style and perhaps a label, wrapped when drawn. A zeroed
 * struct is an empty page. */
#pragma once

#include "share/base/cleanup.h"
#include "tui/dashboard/widgets/draw.h"

struct page {
    struct paragraph *paragraphs;
    size_t count;
    int label_width;
    bool hangs; /* an indented paragraph stays indented where it wraps */
};

#define AUTO_PAGE AUTO(page_release)

/* label is NULL for a paragraph of the full width, and must outlive the page. NULL text adds
 * nothing. */
void page_add(struct page *page, const char *label, enum draw_style style, const char *text);
void page_format(struct page *page, const char *label, enum draw_style style, const char *format,
                 ...) __attribute__((format(printf, 4, 5)));

/* A paragraph for each line of the text. */
void page_add_lines(struct page *page, const char *label, enum draw_style style, const char *text);

/* Gives another style to the part of the last paragraph from one character to another. */
void page_accent(struct page *page, enum draw_style style, wchar_t from, wchar_t to);

/* Lets page_draw_brief cut the last paragraph to that many rows. */
void page_limit(struct page *page, size_t rows);

size_t page_rows(const struct page *page, int columns);
void page_draw(const struct page *page, struct area area, size_t first_row);

/* Keeps to each paragraph's limit, and shows where it has cut. */
size_t page_brief_rows(const struct page *page, int columns);
void page_draw_brief(const struct page *page, struct area area);

void page_release(struct page *page);
