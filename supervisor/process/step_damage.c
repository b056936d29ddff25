#include "supervisor/process/step_damage.h"

#include "share/base/memory.h"

enum { MAX_REFUSALS = 3 };

void step_damage_add_refusal(struct step_damage *damage, const char *line)
{
    if (string_list_contains(&damage->refusals, line))
        return;
    if (damage->refusals.count < MAX_REFUSALS)
        string_list_add(&damage->refusals, line);
    else
        damage->more_refusals = true;
}

void step_damage_add_deleted(struct step_damage *damage, const char *path, struct timespec modified)
{
    size_t count = damage->deleted_count;
    if (count == MAX_DELETED_FILES)
        return;
    damage->deleted = memory_resize(damage->deleted, count + 1, sizeof *damage->deleted);
    damage->deleted[damage->deleted_count++] = (struct deleted_file){ string_copy(path), modified };
}

void step_damage_move(struct step_damage *to, struct step_damage *from)
{
    for (size_t i = 0; i < from->refusals.count; i++)
        step_damage_add_refusal(to, from->refusals.items[i]);
    to->more_refusals |= from->more_refusals;
    for (size_t i = 0; i < from->deleted_count; i++)
        step_damage_add_deleted(to, from->deleted[i].path, from->deleted[i].modified);
    step_damage_release(from);
}

void step_damage_release(struct step_damage *damage)
{
    string_list_release(&damage->refusals);
    for (size_t i = 0; i < damage->deleted_count; i++)
        free(damage->deleted[i].path);
    free(damage->deleted);
    *damage = (struct step_damage){ 0 };
}
