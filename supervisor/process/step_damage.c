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

void step_damage_add_destroyed(struct step_damage *damage, const char *path,
                               struct timespec modified, bool overwritten)
{
    size_t count = damage->destroyed_count;
    if (count == MAX_DESTROYED_FILES)
        return;
    damage->destroyed = memory_resize(damage->destroyed, count + 1, sizeof *damage->destroyed);
    damage->destroyed[damage->destroyed_count++] =
        (struct destroyed_file){ string_copy(path), modified, overwritten };
}

void step_damage_move(struct step_damage *to, struct step_damage *from)
{
    for (size_t i = 0; i < from->refusals.count; i++)
        step_damage_add_refusal(to, from->refusals.items[i]);
    to->more_refusals |= from->more_refusals;
    for (size_t i = 0; i < from->destroyed_count; i++)
        step_damage_add_destroyed(to, from->destroyed[i].path, from->destroyed[i].modified,
                                  from->destroyed[i].overwritten);
    step_damage_release(from);
}

void step_damage_release(struct step_damage *damage)
{
    string_list_release(&damage->refusals);
    for (size_t i = 0; i < damage->destroyed_count; i++)
        free(damage->destroyed[i].path);
    free(damage->destroyed);
    *damage = (struct step_damage){ 0 };
}
