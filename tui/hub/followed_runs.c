#include "tui/hub/followed_runs.h"

#include "share/base/hash.h"
#include "share/base/memory.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

static void forget(struct followed_run **link)
{
    AUTO_FREE struct followed_run *followed = *link;
    *link = followed->next;
    effects_close(&followed->effects);
    audit_run_free(followed->run);
    earlier_steps_release(&followed->context);
    buffer_release(&followed->sent_entries);
    buffer_release(&followed->sent_prompts);
}

struct followed_run *followed_runs_find(struct db_worker *worker, int64_t run)
{
    struct followed_run **link = &worker->followed;
    while (*link && (*link)->run->id != run)
        link = &(*link)->next;
    struct followed_run *found = *link;
    if (!found)
        return NULL;
    *link = found->next;
    found->next = worker->followed;
    return worker->followed = found;
}

static int follow(struct db_worker *worker, int64_t id, struct effects_options options,
                  struct error *error)
{
    AUTO_FREE char *text = string_format("%" PRId64, id);
    struct audit_run *run;
    int result = audit_run_find(worker->audit, text, &run, error);
    if (result < 0)
        return result;
    struct followed_run followed = { run, .next = worker->followed };
    worker->followed = memory_copy(&followed, sizeof followed);
    return effects_open(worker->audit, run, options, &worker->followed->effects, error);
}

int followed_runs_update(struct db_worker *worker, int64_t run, struct effects_options options,
                         struct followed_run **followed, struct error *error)
{
    struct followed_run *known = followed_runs_find(worker, run);
    int result =
        known ? effects_update(known->effects, error) : follow(worker, run, options, error);
    *followed = followed_runs_find(worker, run);
    if (result < 0 && *followed)
        forget(&worker->followed);
    else if (known)
        known->unsent = MIN(known->unsent, effects_first_updated(known->effects));
    return result;
}

bool followed_runs_is_news(struct buffer *sent, size_t index, struct json_object *object)
{
    const char *text = json_object_to_json_string_ext(object, JSON_C_TO_STRING_PLAIN);
    uint64_t hash = stable_hash(text, strlen(text));
    while (sent->length <= index * sizeof hash)
        buffer_add(sent, &(uint64_t){ 0 }, sizeof hash);
    char *slot = sent->data + index * sizeof hash;
    bool differs = memcmp(slot, &hash, sizeof hash) != 0;
    memcpy(slot, &hash, sizeof hash);
    return differs;
}

void followed_runs_keep(struct db_worker *worker, size_t count)
{
    struct followed_run **link = &worker->followed;
    for (; *link && count; count--)
        link = &(*link)->next;
    while (*link)
        forget(link);
}
