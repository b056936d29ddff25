#include "tui/dashboard/model/requests.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <inttypes.h>

enum { MAX_REQUESTS_OF_HOST = 50000, MAX_BYTES_OF_HOST = 128 << 20, GROWTH = 256 };

struct entry_key {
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

static void link_group(struct inbox *inbox, struct group *group, struct group *after)
{
    group->previous = after;
    group->next = after ? after->next : inbox->first;
    *(after ? &after->next : &inbox->first) = group;
    *(group->next ? &group->next->previous : &inbox->last) = group;
}

static struct group *find_group(struct inbox *inbox, struct known_run *run,
                                struct json_object *request, const struct entry *entry, bool by_age)
{
    AUTO_FREE char *title = find_title(request, entry->target);
    struct badge badge = label_badge(request);
    bool sensitive = json_get_bool(request, "sensitive");
    /* A title cut from a shortened target may stand for several folders. */
    bool alone = sensitive || strstr(title, "[...]");
    /* Detail shows a group's first member, so the others must call for no other caution. */
    AUTO_FREE char *warning = label_field(request, "warning");
    AUTO_FREE char *address = label_field(request, "address");
    AUTO_FREE char *key = string_format("%" PRId64 " %" PRId64 " %s %zu:%s%s %s", run->serial,
                                        alone ? entry->serial : 0, badge.word, strlen(title), title,
                                        address, warning);
    struct group *group = hash_table_get(&inbox->groups, key, strlen(key));
    if (group)
        return group;
    group = memory_new(sizeof *group);
    *group = (struct group){ .serial = ++inbox->last_serial, .run = run, .badge = badge };
    group->sensitive = sensitive;
    group->title = TAKE(title);
    group->key = TAKE(key);
    hash_table_put(&inbox->groups, group->key, strlen(group->key), group);
    struct group *after = inbox->last;
    while (by_age && after && after->first->asked_ms > entry->asked_ms)
        after = after->previous;
    link_group(inbox, group, after);
    return group;
}

struct entry *inbox_add(struct inbox *inbox, struct known_run *run,
                        const struct json_lines_line *line, bool by_age)
{
    struct json_object *request = json_get(line->message, "request", json_type_object);
    struct entry_key key = { run->serial, json_get_int(request, "id") };
    struct host *host = run->host;
    if (key.id <= 0 || inbox_find(inbox, run, key.id) || host->requests >= MAX_REQUESTS_OF_HOST ||
        host->request_bytes + line->size > MAX_BYTES_OF_HOST)
        return NULL;
    struct entry *entry = memory_new(sizeof *entry);
    *entry = (struct entry){
        .serial = ++inbox->last_serial,
        .id = key.id,
        .target = label_shorten(label_target(request, run->home)),
        .line = memory_copy(line->text, line->size),
        .line_size = line->size,
        .count = label_count(request, "count"),
        .asked_ms = host_time(host, request, "asked_ms"),
        .born_ms = clock_steady_ms(),
    };
    struct group *group = entry->group = find_group(inbox, run, request, entry, by_age);
    entry->previous = group->last;
    *(group->last ? &group->last->next : &group->first) = entry;
    group->last = entry;
    hash_table_put(&inbox->by_id, &key, sizeof key, entry);
    hash_table_put(&inbox->by_serial, &entry->serial, sizeof entry->serial, entry);
    inbox->count++;
    inbox->changed = true;
    host->requests++;
    host->request_bytes += line->size;
    return entry;
}

struct entry *inbox_find(const struct inbox *inbox, const struct known_run *run, int64_t id)
{
    struct entry_key key = { run->serial, id };
    return hash_table_get(&inbox->by_id, &key, sizeof key);
}

struct entry *inbox_by_serial(const struct inbox *inbox, int64_t serial)
{
    return hash_table_get(&inbox->by_serial, &serial, sizeof serial);
}

static void remove_group(struct inbox *inbox, struct group *group)
{
    *(group->previous ? &group->previous->next : &inbox->first) = group->next;
    *(group->next ? &group->next->previous : &inbox->last) = group->previous;
    hash_table_remove(&inbox->groups, group->key, strlen(group->key));
    free(group->title);
    free(group->key);
    free(group);
}

void inbox_remove(struct inbox *inbox, struct entry *entry)
{
    struct group *group = entry->group;
    struct entry_key key = { group->run->serial, entry->id };
    hash_table_remove(&inbox->by_id, &key, sizeof key);
    hash_table_remove(&inbox->by_serial, &entry->serial, sizeof entry->serial);
    inbox->count--;
    inbox->changed = true;
    group->run->host->requests--;
    group->run->host->request_bytes -= entry->line_size;
    *(entry->previous ? &entry->previous->next : &group->first) = entry->next;
    *(entry->next ? &entry->next->previous : &group->last) = entry->previous;
    if (!group->first)
        remove_group(inbox, group);
    free(entry->target);
    free(entry->line);
    free(entry);
}

struct entry *inbox_next(const struct inbox *inbox, const struct entry *entry)
{
    if (entry && entry->next)
        return entry->next;
    const struct group *group = entry ? entry->group->next : inbox->first;
    return group ? group->first : NULL;
}

void inbox_remove_run(struct inbox *inbox, const struct known_run *run)
{
    for (struct entry *entry = inbox_next(inbox, NULL), *next; entry; entry = next) {
        next = inbox_next(inbox, entry);
        if (!run || entry->group->run == run)
            inbox_remove(inbox, entry);
    }
}

void inbox_release(struct inbox *inbox)
{
    inbox_remove_run(inbox, NULL);
    hash_table_release(&inbox->by_id, NULL);
    hash_table_release(&inbox->by_serial, NULL);
    hash_table_release(&inbox->groups, NULL);
}

struct json_object *entry_request(const struct entry *entry)
{
    AUTO_JSON struct json_object *event = json_parse_line(entry->line, entry->line_size);
    return json_object_get(json_get(event, "request", json_type_object));
}

const char *entry_name(const struct entry *entry)
{
    const char *rest = entry->target + strlen(entry->group->title);
    return *rest ? rest + (*rest == ' ') : entry->target;
}

void choice_add(struct choice *choice, int64_t serial)
{
    if (choice->count % GROWTH == 0)
        choice->serials = memory_resize(choice->serials, choice->count + GROWTH, sizeof serial);
    choice->serials[choice->count++] = serial;
}

void choice_copy(struct choice *to, const struct choice *from)
{
    to->count = 0;
    for (size_t i = 0; i < from->count; i++)
        choice_add(to, from->serials[i]);
}

void choice_release(struct choice *choice)
{
    free(choice->serials);
    *choice = (struct choice){ 0 };
}
