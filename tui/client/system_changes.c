#include "tui/client/system_changes.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <inttypes.h>

enum { MAX_NAMED_PACKAGES = 5, MAX_PATHS_UNASKED = 12, MAX_FOLDERS = 8 };

int system_changes_find(const struct audit_run *run, struct run_layer *layer, struct error *error)
{
    return run_layer_find(run->id, run->started_ms, run->project, layer, error);
}

/* Takes over the line. */
static void add_line(struct buffer *out, char *line)
{
    text_add_safe(out, line, strlen(line), false);
    buffer_add_byte(out, '\n');
    free(line);
}

static void add_heading(const struct run_layer *layer, size_t packages, struct buffer *out)
{
    AUTO_FREE char *what = layer->is_described
                               ? layer_changes_describe(&layer->changes, packages)
                               : string_copy("changed, but there was no room to record how");
    add_line(out, string_format("System %s: %s.", layer->system.reference, what));
}

static void add_place(const struct run_layer *layer, struct buffer *out)
{
    if (layer->place == CHANGES_LIVE)
        buffer_add_text(out, "The system gets these changes when the run ends.\n");
    else if (layer->place == CHANGES_IN_SNAPSHOT)
        add_line(out,
                 string_format("These changes are not in the system now; snapshot %s has them.",
                               layer->snapshot));
    else if (layer->place == CHANGES_GONE)
        buffer_add_text(out, "These changes are no longer in the system.\n");
}

void system_changes_add_brief(const struct run_layer *layer, struct buffer *out)
{
    add_heading(layer, MAX_NAMED_PACKAGES, out);
    add_place(layer, out);
}

/* The next line of the list of paths, which the caller releases; NULL at its end. */
static struct json_object *next_path(const char **rest)
{
    const char *line = *rest;
    size_t length = strcspn(line, "\n");
    *rest += length + (line[length] == '\n');
    return length ? json_parse_line(line, length) : NULL;
}

static bool has_names(struct system_changes_options options)
{
    return options.paths && options.paths->count;
}

static bool is_shown(const char *path, bool is_cache, struct system_changes_options options)
{
    for (size_t i = 0; has_names(options) && i < options.paths->count; i++)
        if (path_within(path, options.paths->items[i]))
            return true;
    return !has_names(options) && (options.all || !is_cache);
}

static void add_paths(const struct run_layer *layer, struct system_changes_options options,
                      struct buffer *out)
{
    for (const char *rest = buffer_text(&layer->changes.paths); *rest;) {
        AUTO_JSON struct json_object *item = next_path(&rest);
        AUTO_FREE char *path = json_get_text(item, "path");
        if (!path || !is_shown(path, json_get_bool(item, "cache"), options))
            continue;
        json_set_text(item, "class", "system");
        if (options.json)
            json_add_line(out, item);
        else
            add_line(out, string_format("  %-9s  %s%s", json_get_name(item, "change") ?: "", path,
                                        json_get_bool(item, "directory") ? "/" : ""));
    }
}

struct folder_count {
    const char *folder;
    int64_t paths;
};

/* The folder that a path is counted in: /usr/share for /usr/share/doc/x, and /etc for /etc/x. */
static size_t folder_length(const char *path)
{
    size_t first = 1 + strcspn(path + 1, "/");
    size_t second = path[first] ? first + 1 + strcspn(path + first + 1, "/") : first;
    return path[second] && !text_starts(path, "/etc/") ? second : first;
}

static int largest_first(const void *one, const void *other)
{
    const struct folder_count *a = one, *b = other;
    return (a->paths < b->paths) - (a->paths > b->paths) ?: strcmp(a->folder, b->folder);
}

static void add_folders(const struct run_layer *layer, struct buffer *out)
{
    struct hash_table table = { 0 };
    for (const char *rest = buffer_text(&layer->changes.paths); *rest;) {
        AUTO_JSON struct json_object *item = next_path(&rest);
        AUTO_FREE char *path = json_get_text(item, "path");
        if (!path || *path != '/' || json_get_bool(item, "cache"))
            continue;
        int64_t *count = hash_table_get(&table, path, folder_length(path));
        if (!count)
            hash_table_put(&table, path, folder_length(path), count = memory_new(sizeof *count));
        ++*count;
    }
    AUTO_FREE struct folder_count *counts = memory_new((table.count + 1) * sizeof *counts);
    size_t count = 0;
    for (struct hash_cursor at = { 0 }; hash_table_next(&table, &at);)
        counts[count++] = (struct folder_count){ at.key, *(int64_t *)at.value };
    qsort(counts, count, sizeof *counts, largest_first);
    for (size_t i = 0; i < count && i < MAX_FOLDERS; i++)
        add_line(out, string_format("  %9" PRId64 "  in %s", counts[i].paths, counts[i].folder));
    if (count > MAX_FOLDERS)
        buffer_add_format(out, "  %9s  and in %zu more folders\n", "", count - MAX_FOLDERS);
    hash_table_release(&table, free);
}

static void add_packages(const struct package_changes *packages, struct buffer *out)
{
    for (size_t i = 0; i < packages->count; i++) {
        const struct package_change *change = &packages->items[i];
        AUTO_FREE char *text = package_change_describe(change);
        add_line(out, string_format("  %-9s  %s (%s)", package_change_verb(change), text,
                                    change->manager));
    }
}

static void add_json_summary(const struct run_layer *layer, struct buffer *out)
{
    static const char *const places[] = { [CHANGES_LIVE] = "run",
                                          [CHANGES_IN_SYSTEM] = "system",
                                          [CHANGES_IN_SNAPSHOT] = "snapshot",
                                          [CHANGES_GONE] = NULL };
    AUTO_JSON struct json_object *object = layer_changes_to_json(&layer->changes);
    json_set_text(object, "change", "system");
    json_set_text(object, "path", "/");
    json_set_text(object, "class", "system");
    json_set_text(object, "system", layer->system.reference);
    json_set_text(object, "kept_in", places[layer->place]);
    json_set_text(object, "snapshot", layer->snapshot);
    json_add_line(out, object);
}

void system_changes_add_full(const struct run_layer *layer, struct system_changes_options options,
                             struct buffer *out)
{
    const struct layer_changes *changes = &layer->changes;
    bool is_asked = options.all || has_names(options);
    bool lists =
        is_asked || changes->added + changes->modified + changes->deleted <= MAX_PATHS_UNASKED;
    AUTO_BUFFER struct buffer paths = { 0 };
    if (options.json ? is_asked : lists)
        add_paths(layer, options, &paths);
    if (has_names(options) && !paths.length)
        return;
    if (options.json) {
        add_json_summary(layer, out);
        return buffer_add_text(out, buffer_text(&paths));
    }
    add_heading(layer, 0, out);
    if (!has_names(options))
        add_packages(&changes->packages, out);
    buffer_add_text(out, buffer_text(&paths));
    if (!lists)
        add_folders(layer, out);
    if (!lists || (!is_asked && changes->caches))
        buffer_add_format(out, "`gatehouse diff %" PRId64 " --all` lists every path.\n",
                          layer->run);
    if (lists && changes->omitted)
        buffer_add_format(out, "Left out: %" PRId64 " paths that are too long or too many.\n",
                          changes->omitted);
    add_place(layer, out);
}
