/* mask.h - swaps secrets for placeholders in a stream, wherever its pieces happen to be cut. The
 * length never changes. A zeroed struct masks nothing. Pure logic. */
#pragma once

#include "share/base/string_list.h"

struct mask {
    struct string_list hidden; /* each is replaced by */
    struct string_list shown;  /* this, which is as long */
    size_t longest;
    bool unusual;          /* something hidden has a byte that tokens do not have */
    struct buffer arrived; /* the bytes held back, as they came */
    struct buffer leaving; /* and as they will go */
};

/* Hides a value, also where it is escaped for a URL or JSON or is part of a base64 text. */
void mask_add_secret(struct mask *mask, const char *value, const char *placeholder);

/* Hides exactly this text. */
void mask_add(struct mask *mask, const char *hidden, const char *shown);

/* Adds to out all but a last, unfinished word. Nothing before a line's end is held back. */
void mask_feed(struct mask *mask, const char *bytes, size_t size, struct buffer *out);

/* At the end of a message. */
void mask_flush(struct mask *mask, struct buffer *out);

void mask_release(struct mask *mask);

void base64_add(struct buffer *out, const char *bytes, size_t size);
