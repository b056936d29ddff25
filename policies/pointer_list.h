/* pointer_list.h - a growable array of pointers. The first few are stored inline, so that a
 * decision allocates nothing. Initialise it before use, and do not copy the struct. */
#pragma once

#include "share/base/cleanup.h"

#include <stdbool.h>

enum { POINTER_LIST_INLINE = 48 };

struct pointer_list {
    void **items;
    size_t count;
    size_t capacity;
    void *inline_items[POINTER_LIST_INLINE];
};

#define AUTO_POINTER_LIST(name)                                                                    \
    AUTO(pointer_list_release) struct pointer_list name;                                           \
    pointer_list_init(&(name))

void pointer_list_init(struct pointer_list *list);
void pointer_list_add(struct pointer_list *list, const void *item);
void pointer_list_add_once(struct pointer_list *list, const void *item);
bool pointer_list_has(const struct pointer_list *list, const void *item);
void pointer_list_release(struct pointer_list *list);

/* For a list that owns memory: pointer_list_keep adds it and returns it, and pointer_list_free
 * frees it all. */
void *pointer_list_keep(struct pointer_list *list, void *memory);
void pointer_list_free(struct pointer_list *list);
