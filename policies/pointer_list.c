#include "policies/pointer_list.h"

#include "share/base/memory.h"

#include <string.h>

void list_init(struct list *list)
{
    list->items = list->room;
    list->count = 0;
    list->capacity = LIST_ROOM;
}

void list_add(struct list *list, const void *item)
{
    if (list->count == list->capacity) {
        bool in_place = list->items == list->room;
        list->capacity *= 2;
        list->items = memory_resize(in_place ? NULL : list->items, list->capacity, sizeof item);
        if (in_place)
            memcpy(list->items, list->room, sizeof list->room);
    }
    list->items[list->count++] = (void *)item;
}

void list_add_once(struct list *list, const void *item)
{
    if (!list_has(list, item))
        list_add(list, item);
}

bool list_has(const struct list *list, const void *item)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] == item)
            return true;
    return false;
}

void list_release(struct list *list)
{
    if (list->items != list->room)
        free(list->items);
    list_init(list);
}

void *list_keep(struct list *list, void *memory)
{
    list_add(list, memory);
    return memory;
}

void list_free(struct list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    list_release(list);
}
