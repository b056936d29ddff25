#include "supervisor/helpers/review/package_job.h"

#include "share/base/hash_table.h"
#include "share/base/json.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <fnmatch.h>
#include <linux/limits.h>

enum { MAX_PACKAGES = 20000, MAX_FIELD = 200, CHANGE_PARTS = 4 };

/* One side of the comparison. The table maps "MANAGER NAME" to a struct package_change. */
struct package_reader {
    struct hash_table *packages;
    const char *manager;
    bool is_after;
};

static void add_package(const struct package_reader *reader, const char *name, const char *version)
{
    if (!name || !*name)
        return;
    AUTO_FREE char *key = string_format("%s %.*s", reader->manager, MAX_FIELD, name);
    struct package_change *change = hash_table_get(reader->packages, key, strlen(key));
    if (!change) {
        change = memory_new(sizeof *change);
        change->manager = string_copy(reader->manager);
        change->name = string_format("%.*s", MAX_FIELD, name);
        hash_table_put(reader->packages, key, strlen(key), change);
    }
    char **side = reader->is_after ? &change->after : &change->before;
    free(*side);
    *side = string_format("%.*s", MAX_FIELD, version && *version ? version : "?");
}

/* The value of the line that starts with the label, among lines up to the first empty one. */
static char *find_field(const char *paragraph, const char *label)
{
    for (const char *line = paragraph; *line && *line != '\n';) {
        size_t length = strcspn(line, "\n");
        if (strncasecmp(line, label, strlen(label)) == 0 && (label[2] || *line == *label)) {
            const char *value = line + strlen(label) + strspn(line + strlen(label), " \t");
            return memory_copy(value, strcspn(value, "\r\n"));
        }
        line += length + (line[length] == '\n');
    }
    return NULL;
}

static const char *next_paragraph(const char *text)
{
    const char *end = strstr(text, "\n\n");
    return end ? end + strspn(end, "\n") : "";
}

/* A removed package stays listed for as long as its configuration files are there. */
static void read_dpkg(const struct package_reader *reader, const char *path, const char *text)
{
    for (; *text; text = next_paragraph(text)) {
        AUTO_FREE char *name = find_field(text, "Package:");
        AUTO_FREE char *status = find_field(text, "Status:");
        AUTO_FREE char *version = find_field(text, "Version:");
        AUTO_FREE char *multi_arch = find_field(text, "Multi-Arch:");
        AUTO_FREE char *architecture = find_field(text, "Architecture:");
        const char *state = status ? strrchr(status, ' ') : NULL;
        if (!name || !state || text_equal(state, " not-installed") ||
            text_equal(state, " config-files"))
            continue;
        bool qualified = architecture && text_equal(multi_arch, "same");
        AUTO_FREE char *full = qualified ? string_format("%s:%s", name, architecture) : NULL;
        bool usable = text_equal(state, " installed") || text_starts(state, " triggers-");
        AUTO_FREE char *broken =
            usable ? NULL : string_format("%s (%s)", version ?: "?", state + 1);
        add_package(reader, full ?: name, broken ?: version);
    }
}

static void read_paragraph(const struct package_reader *reader, const char *text,
                           const char *name_label, const char *version_label)
{
    AUTO_FREE char *name = find_field(text, name_label);
    AUTO_FREE char *version = find_field(text, version_label);
    add_package(reader, name, version);
}

static void read_apk(const struct package_reader *reader, const char *path, const char *text)
{
    for (; *text; text = next_paragraph(text))
        read_paragraph(reader, text, "P:", "V:");
}

static void read_pip(const struct package_reader *reader, const char *path, const char *text)
{
    read_paragraph(reader, text, "Name:", "Version:");
}

/* The folder's name is the one by which npm knows it. */
static void read_npm(const struct package_reader *reader, const char *path, const char *text)
{
    if (!*text)
        return;
    const char *start = strstr(path, "/lib/node_modules/") + strlen("/lib/node_modules/");
    AUTO_FREE char *name = memory_copy(start, (size_t)(strrchr(path, '/') - start));
    AUTO_JSON struct json_object *manifest =
        json_tokener_parse(text + (text_starts(text, "\xef\xbb\xbf") ? 3 : 0));
    add_package(reader, name, json_get_name(manifest, "version"));
}

/* `from` is where in the path the pattern starts to apply, or NULL for its start. */
static const struct package_record {
    const char *manager;
    const char *from;
    const char *pattern;
    void (*read)(const struct package_reader *reader, const char *path, const char *text);
} package_records[] = {
    { "dpkg", NULL, "/var/lib/dpkg/status", read_dpkg },
    { "apk", NULL, "/lib/apk/db/installed", read_apk },
    { "apk", NULL, "/usr/lib/apk/db/installed", read_apk },
    { "npm", "/lib/node_modules/", "[!@.]*/package.json", read_npm },
    { "npm", "/lib/node_modules/", "@*/[!.]*/package.json", read_npm },
    { "pip", "/site-packages/", "*.dist-info/METADATA", read_pip },
    { "pip", "/dist-packages/", "*.dist-info/METADATA", read_pip },
};

static const struct package_record *find_file(const char *path)
{
    /* What lies in Debian's own folder for Python is dpkg's. */
    if (strnlen(path, PATH_MAX) == PATH_MAX || text_starts(path, "/usr/lib/python3/dist-packages/"))
        return NULL;
    for (const struct package_record *file = package_records;
         file < package_records + COUNT_OF(package_records); file++) {
        const char *from = file->from ? strstr(path, file->from) : path;
        if (from && fnmatch(file->pattern, from + strlen(file->from ?: ""), FNM_PATHNAME) == 0)
            return file;
    }
    return NULL;
}

const char *package_manager_of(const char *path)
{
    const struct package_record *file = find_file(path);
    return file ? file->manager : NULL;
}

void package_job_add_file(struct buffer *input, const char *path, const struct buffer *before,
                          const struct buffer *after)
{
    job_add_text(input, path);
    job_add_part(input, before->data, before->length);
    job_add_part(input, after->data, after->length);
}

void package_changes_add(struct package_changes *changes, struct package_change change)
{
    changes->items = memory_resize(changes->items, changes->count + 1, sizeof change);
    changes->items[changes->count++] = change;
}

void package_changes_release(struct package_changes *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        free(changes->items[i].manager);
        free(changes->items[i].name);
        free(changes->items[i].before);
        free(changes->items[i].after);
    }
    free(changes->items);
    *changes = (struct package_changes){ 0 };
}

static int by_manager_and_name(const void *one, const void *other)
{
    const struct package_change *a = one, *b = other;
    return strcmp(a->manager, b->manager) ?: strcmp(a->name, b->name);
}

void package_job_compare(const struct buffer *input, struct buffer *output)
{
    struct hash_table table = { 0 };
    AUTO(package_changes_release) struct package_changes all = { 0 };
    struct buffer path, before, after;
    for (size_t at = 0; job_next_part(input, &at, &path) && job_next_part(input, &at, &before) &&
                        job_next_part(input, &at, &after);) {
        const struct package_record *file = find_file(path.data);
        if (!file)
            continue;
        file->read(&(struct package_reader){ &table, file->manager, false }, path.data,
                   before.data);
        file->read(&(struct package_reader){ &table, file->manager, true }, path.data, after.data);
    }
    for (struct hash_cursor at = { 0 }; hash_table_next(&table, &at);)
        package_changes_add(&all, *(struct package_change *)at.value);
    hash_table_release(&table, free);
    if (all.count)
        qsort(all.items, all.count, sizeof *all.items, by_manager_and_name);
    for (size_t i = 0, listed = 0; i < all.count && listed < MAX_PACKAGES; i++) {
        const struct package_change *change = &all.items[i];
        if (text_equal(change->before, change->after))
            continue;
        listed++;
        job_add_text(output, change->manager);
        job_add_text(output, change->name);
        job_add_text(output, change->before);
        job_add_text(output, change->after);
    }
}

static void run(const struct buffer *input, int fd, struct buffer *output)
{
    package_job_compare(input, output);
}

static const struct job_spec package_job = {
    .process_name = "gatehouse-pkgs",
    .title = "package",
    .consequence = "the run's changes to its system are counted, without the names of packages",
    .max_output = (size_t)MAX_PACKAGES * CHANGE_PARTS * (MAX_FIELD + 16),
    .timeout_ms = 20 * 1000,
    .run = run,
};

int package_job_run(struct launcher *launcher, const struct buffer *input,
                    struct package_changes *changes)
{
    AUTO_BUFFER struct buffer output = { 0 };
    int result = input->length ? job_run(&package_job, launcher, input, -1, &output) : 0;
    for (size_t at = 0; result == 0 && changes->count < MAX_PACKAGES;) {
        char *fields[CHANGE_PARTS] = { 0 };
        struct buffer parts[CHANGE_PARTS];
        for (size_t i = 0; i < CHANGE_PARTS; i++)
            if (!job_next_part(&output, &at, &parts[i]))
                return 0;
        for (size_t i = 0; i < CHANGE_PARTS; i++)
            if (i < 2 || parts[i].length)
                fields[i] = string_format("%.*s", MAX_FIELD, parts[i].data);
        package_changes_add(changes,
                            (struct package_change){ fields[0], fields[1], fields[2], fields[3] });
    }
    return result;
}
