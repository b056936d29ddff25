/* pointer_list.h - pointers in a row, with room for a few in place so that a decision allocates
 * nothing. Start one with list_init, and do not copy it. */
#pragma once

#include "share/base/cleanup.h"

#include <stdbool.h>

enum { LIST_ROOM = 48 };

struct list {
    void **items;
    size_t count;
    size_t capacity;
    void *room[LIST_ROOM];
};

#define AUTO_LIST(name)                                                                            \
    AUTO(list_release) struct list name;                                                           \
    list_init(&(name))

void list_init(struct list *list);
void list_add(struct list *list, const void *item);
void list_add_once(struct list *list, const void *item);
bool list_has(const struct list *list, const void *item);
void list_release(struct list *list);

/* For a list that owns memory: list_keep adds it and returns it, and list_free frees it all. */
void *list_keep(struct list *list, void *memory);
void list_free(struct list *list);
