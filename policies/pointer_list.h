/* pointer_list.h - a growable array of pointers. The first few are stored inline, so that a
 * decision allocates nothing. Initialise it before use, and do not copy the struct. */
#pragma once

#include "share/base/cleanup.h"

#include <stdbool.h>

enum { POINTER_LIST_INLINE = 48 };

struct list {
    void **items;
    size_t count;
    size_t capacity;
    void *inline_items[POINTER_LIST_INLINE];
};

#define AUTO_LIST(name)                                                                            \
    AUTO(pointer_list_release) struct list name;                                                   \
    list_init(&(name))

void list_init(struct list *list);
void pointer_list_add(struct list *list, const void *item);
void pointer_list_add_once(struct list *list, const void *item);
bool pointer_list_has(const struct list *list, const void *item);
void pointer_list_release(struct list *list);

/* For a list that owns memory: list_keep adds it and returns it, and list_free frees it all. */
void *list_keep(struct list *list, void *memory);
void list_free(struct list *list);
