#include "policies/pointer_list.h"

#include "share/base/memory.h"

#include <string.h>

void pointer_list_init(struct pointer_list *list)
{
    list->items = list->inline_items;
    list->count = 0;
    list->capacity = POINTER_LIST_INLINE;
}

void pointer_list_add(struct pointer_list *list, const void *item)
{
    if (list->count == list->capacity) {
        bool in_place = list->items == list->inline_items;
        list->capacity *= 2;
        list->items = memory_resize(in_place ? NULL : list->items, list->capacity, sizeof item);
        if (in_place)
            memcpy(list->items, list->inline_items, sizeof list->inline_items);
    }
    list->items[list->count++] = (void *)item;
}

void pointer_list_add_once(struct pointer_list *list, const void *item)
{
    if (!pointer_list_has(list, item))
        pointer_list_add(list, item);
}

bool pointer_list_has(const struct pointer_list *list, const void *item)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] == item)
            return true;
    return false;
}

void pointer_list_release(struct pointer_list *list)
{
    if (list->items != list->inline_items)
        free(list->items);
    pointer_list_init(list);
}

void *pointer_list_keep(struct pointer_list *list, void *memory)
{
    pointer_list_add(list, memory);
    return memory;
}

void pointer_list_free(struct pointer_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    pointer_list_release(list);
}
