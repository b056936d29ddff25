#include "tui/dashboard/model/requests.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <inttypes.h>

enum {
    MAX_REQUESTS_PER_LINK = 50000,
    MAX_BYTES_PER_LINK = 128 << 20,
    GROWTH = 256,
    MAX_SEARCHED = 1000
};

struct request_key {
    int64_t run, id;
};

static char *find_title(struct json_object *request, const char *target)
{
    const char *kind = json_get_name(request, "kind");
    size_t length = strlen(target);
    if (text_equal(kind, "exec"))
        return memory_copy(target, strcspn(target, " "));
    if (text_equal(kind, "http"))
        return memory_copy(target, strcspn(target, "/"));
    bool path = target[0] == '/' || target[0] == '~';
    const char *end = length > 1 ? memrchr(target, path ? '/' : ':', length - 1) : NULL;
    return memory_copy(target, end ? (size_t)(end - target) + path : length);
}

static void link_group(struct request_list *requests, struct request_group *group,
                       struct request_group *after)
{
    group->previous = after;
    group->next = after ? after->next : requests->first;
    *(after ? &after->next : &requests->first) = group;
    *(group->next ? &group->next->previous : &requests->last) = group;
}

bool requests_share_step(const struct request_group *a, const struct request_group *b)
{
    return a && b && a->step && a->step == b->step && a->run == b->run;
}

/* Only so many groups are searched, so that adding one stays quick in a flood. */
static struct request_group *find_last_of_step(const struct request_list *requests,
                                               const struct request_group *group)
{
    struct request_group *at = group->step ? requests->last : NULL;
    for (int searched = 0; at && searched < MAX_SEARCHED; at = at->previous, searched++)
        if (requests_share_step(at, group))
            return at;
    return NULL;
}

/* The question's panes show a group's first member, so members must share what is said there. Steps
 * of which the agent says nothing are just commands, and may share a group. */
static char *make_key(struct json_object *request, int64_t run, int64_t own, const char *title)
{
    static const char *const shared[] = { "address", "warning", "risk", "undo", "once" };
    bool told = json_get_name(request, "prompt") || json_get_name(request, "intent");
    struct buffer key = { 0 };
    buffer_add_format(&key, "%" PRId64 " %" PRId64 " %" PRId64 " %s %zu:%s", run, own,
                      told ? json_get_int(request, "step") : 0, label_badge(request).word,
                      strlen(title), title);
    for (size_t i = 0; i < COUNT_OF(shared); i++) {
        AUTO_FREE char *text = label_field(request, shared[i]);
        buffer_add_format(&key, "%zu:%s", strlen(text), text);
    }
    return buffer_take(&key);
}

static struct request_group *find_group(struct request_list *requests, struct known_run *run,
                                        struct json_object *request,
                                        const struct queued_request *entry, bool by_age)
{
    AUTO_FREE char *title = find_title(request, entry->target);
    struct badge badge = label_badge(request);
    bool sensitive = json_get_bool(request, "sensitive");
    /* A title cut from a shortened target may stand for several folders. */
    bool alone = sensitive || strstr(title, "[...]");
    AUTO_FREE char *key = make_key(request, run->serial, alone ? entry->serial : 0, title);
    int64_t step = label_count(request, "step");
    struct request_group *group = hash_table_get(&requests->groups, key, strlen(key));
    if (group) {
        group->step = group->step == step ? step : 0;
        return group;
    }
    group = memory_new(sizeof *group);
    *group =
        (struct request_group){ .serial = ++requests->last_serial, .run = run, .badge = badge };
    group->sensitive = sensitive;
    group->step = step;
    AUTO_FREE char *intent = label_field(request, "intent");
    group->step_title =
        *intent ? string_format("\"%s\"", intent) : label_field(request, "step_summary");
    group->title = TAKE(title);
    group->key = TAKE(key);
    hash_table_put(&requests->groups, group->key, strlen(group->key), group);
    struct request_group *after = requests->last;
    while (by_age && after && after->first->asked_ms > entry->asked_ms)
        after = after->previous;
    while (after && requests_share_step(after, after->next))
        after = after->next;
    link_group(requests, group, find_last_of_step(requests, group) ?: after);
    return group;
}

struct queued_request *requests_add(struct request_list *requests, struct known_run *run,
                                    const struct json_lines_line *line, bool by_age)
{
    struct json_object *request = json_get(line->message, "request", json_type_object);
    struct request_key key = { run->serial, json_get_int(request, "id") };
    struct hub_link *link = run->link;
    bool full = link->request_count >= MAX_REQUESTS_PER_LINK ||
                link->request_bytes + line->size > MAX_BYTES_PER_LINK;
    if (key.id <= 0 || requests_find(requests, run, key.id) || full)
        return NULL;
    struct queued_request *entry = memory_new(sizeof *entry);
    *entry = (struct queued_request){
        .serial = ++requests->last_serial,
        .id = key.id,
        .target = label_shorten(label_target(request, run->home)),
        .line = memory_copy(line->text, line->size),
        .line_size = line->size,
        .count = label_count(request, "count"),
        .has_preview = json_get_name(request, "preview"),
        .asked_ms = hub_link_time(link, request, "asked_ms"),
        .joined_ms = clock_steady_ms(),
    };
    struct request_group *group = entry->group = find_group(requests, run, request, entry, by_age);
    entry->previous = group->last;
    *(group->last ? &group->last->next : &group->first) = entry;
    group->last = entry;
    hash_table_put(&requests->by_id, &key, sizeof key, entry);
    hash_table_put(&requests->by_serial, &entry->serial, sizeof entry->serial, entry);
    requests->count++;
    requests->changed = true;
    link->request_count++;
    link->request_bytes += line->size;
    return entry;
}

struct queued_request *requests_find(const struct request_list *requests,
                                     const struct known_run *run, int64_t id)
{
    struct request_key key = { run->serial, id };
    return hash_table_get(&requests->by_id, &key, sizeof key);
}

struct queued_request *requests_by_serial(const struct request_list *requests, int64_t serial)
{
    return hash_table_get(&requests->by_serial, &serial, sizeof serial);
}

static void remove_group(struct request_list *requests, struct request_group *group)
{
    *(group->previous ? &group->previous->next : &requests->first) = group->next;
    *(group->next ? &group->next->previous : &requests->last) = group->previous;
    hash_table_remove(&requests->groups, group->key, strlen(group->key));
    free(group->title);
    free(group->step_title);
    free(group->key);
    free(group);
}

void requests_remove(struct request_list *requests, struct queued_request *entry)
{
    struct request_group *group = entry->group;
    struct request_key key = { group->run->serial, entry->id };
    hash_table_remove(&requests->by_id, &key, sizeof key);
    hash_table_remove(&requests->by_serial, &entry->serial, sizeof entry->serial);
    requests->count--;
    requests->changed = true;
    group->run->link->request_count--;
    group->run->link->request_bytes -= entry->line_size;
    *(entry->previous ? &entry->previous->next : &group->first) = entry->next;
    *(entry->next ? &entry->next->previous : &group->last) = entry->previous;
    if (!group->first)
        remove_group(requests, group);
    free(entry->target);
    free(entry->line);
    free(entry);
}

struct queued_request *requests_next(const struct request_list *requests,
                                     const struct queued_request *entry)
{
    if (entry && entry->next)
        return entry->next;
    const struct request_group *group = entry ? entry->group->next : requests->first;
    return group ? group->first : NULL;
}

void requests_remove_run(struct request_list *requests, const struct known_run *run)
{
    for (struct queued_request *entry = requests_next(requests, NULL), *next; entry; entry = next) {
        next = requests_next(requests, entry);
        if (!run || entry->group->run == run)
            requests_remove(requests, entry);
    }
}

void requests_release(struct request_list *requests)
{
    requests_remove_run(requests, NULL);
    hash_table_release(&requests->by_id, NULL);
    hash_table_release(&requests->by_serial, NULL);
    hash_table_release(&requests->groups, NULL);
}

struct json_object *requests_parse(const struct queued_request *entry)
{
    AUTO_JSON struct json_object *event = json_parse_line(entry->line, entry->line_size);
    return json_object_get(json_get(event, "request", json_type_object));
}

const char *requests_short_target(const struct queued_request *entry)
{
    const char *rest = entry->target + strlen(entry->group->title);
    return *rest ? rest + (*rest == ' ') : entry->target;
}

void selection_add(struct selection *selection, int64_t serial)
{
    if (selection->count % GROWTH == 0)
        selection->serials =
            memory_resize(selection->serials, selection->count + GROWTH, sizeof serial);
    selection->serials[selection->count++] = serial;
}

void selection_copy(struct selection *to, const struct selection *from)
{
    to->count = 0;
    for (size_t i = 0; i < from->count; i++)
        selection_add(to, from->serials[i]);
}

void selection_release(struct selection *selection)
{
    free(selection->serials);
    *selection = (struct selection){ 0 };
}
