#include "supervisor/system/dpkg_merge.h"

#include "share/base/arena.h"
#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/system/dpkg_version.h"

#define SPACE " \t\n"

enum field {
    FIELD_PACKAGE,
    FIELD_STATUS,
    FIELD_ARCHITECTURE,
    FIELD_MULTI_ARCH,
    FIELD_VERSION,
    FIELD_PROVIDES, /* the first that a summary leaves out */
    FIELD_DEPENDS,
    FIELD_PRE_DEPENDS,
    FIELD_BREAKS,
    FIELD_CONFLICTS,
    FIELD_COUNT,
};

static const char *const field_names[FIELD_COUNT] = {
    "Package",  "Status",  "Architecture", "Multi-Arch", "Version",
    "Provides", "Depends", "Pre-Depends",  "Breaks",     "Conflicts",
};

struct package {
    const char *fields[FIELD_COUNT]; /* empty if absent */
    const char *key;                 /* as dpkg names its files in info/ */
    const char *paragraph;
    int length;
};

/* A name that a package has or provides. */
struct offer {
    const struct package *package;
    const char *version; /* empty for none */
    struct offer *next;
};

struct package_set {
    struct arena *arena;
    const struct package **items;
    size_t count;
    struct hash_table by_key;
    struct hash_table offers; /* by name, of installed packages */
};

/* NAME[:ARCH] [(OPERATOR VERSION)] */
struct relation {
    const char *name, *sign, *version;
};

static bool is_installed(const struct package *package)
{
    return package && !text_ends(package->fields[FIELD_STATUS], " not-installed") &&
           !text_ends(package->fields[FIELD_STATUS], " config-files");
}

static const char *installed_version(const struct package *package)
{
    return is_installed(package) ? package->fields[FIELD_VERSION] : NULL;
}

static struct relation parse_relation(struct arena *arena, const char *text)
{
    struct relation relation = { .sign = "", .version = "" };
    text += strspn(text, SPACE);
    relation.name = arena_copy(arena, text, strcspn(text, SPACE ":(|,"));
    text += strcspn(text, "(|,");
    if (*text != '(')
        return relation;
    text += 1 + strspn(text + 1, SPACE);
    relation.sign = arena_copy(arena, text, strspn(text, "<=>"));
    text += strspn(text, "<=>" SPACE);
    relation.version = arena_copy(arena, text, strcspn(text, SPACE ")|,"));
    return relation;
}

/* The text after the next of the separators, or NULL. */
static const char *after(const char *text, const char *separators)
{
    text += strcspn(text, separators);
    return *text ? text + 1 : NULL;
}

static void add_offer(struct package_set *set, const struct package *package, const char *name,
                      const char *version)
{
    struct offer *offer = arena_new(set->arena, sizeof *offer);
    *offer = (struct offer){ package, version, NULL };
    offer->next = hash_table_put(&set->offers, name, strlen(name), offer);
}

static const struct package *find(const struct package_set *set, const char *key)
{
    return hash_table_get(&set->by_key, key, strlen(key));
}

static void set_add(struct package_set *set, const struct package *package)
{
    if (!package || !*package->key || find(set, package->key))
        return;
    hash_table_put(&set->by_key, package->key, strlen(package->key), (void *)package);
    set->items = memory_resize(set->items, set->count + 1, sizeof(struct package *));
    set->items[set->count++] = package;
    if (!is_installed(package))
        return;
    add_offer(set, package, package->fields[FIELD_PACKAGE], package->fields[FIELD_VERSION]);
    for (const char *at = package->fields[FIELD_PROVIDES]; at && *at; at = after(at, ",")) {
        struct relation provided = parse_relation(set->arena, at);
        add_offer(set, package, provided.name, provided.version);
    }
}

/* Returns the start of the next field. A line that starts with a space continues the last. */
static const char *read_field(struct arena *arena, const char *line, struct package *package)
{
    const char *end = strchrnul(line, '\n');
    while (*end && (end[1] == ' ' || end[1] == '\t'))
        end = strchrnul(end + 1, '\n');
    size_t length = strcspn(line, ":\n");
    for (size_t i = 0; line[length] == ':' && i < FIELD_COUNT; i++) {
        if (strlen(field_names[i]) != length || strncasecmp(line, field_names[i], length) != 0)
            continue;
        const char *value = line + length + 1 + strspn(line + length + 1, " \t");
        package->fields[i] = arena_copy(arena, value, (size_t)(end - value));
    }
    return *end ? end + 1 : end;
}

static void set_read(struct package_set *set, const char *text)
{
    while (*(text += strspn(text, "\n"))) {
        struct package *package = arena_new(set->arena, sizeof *package);
        const char **fields = package->fields;
        for (size_t i = 0; i < FIELD_COUNT; i++)
            fields[i] = "";
        package->paragraph = text;
        while (*text && *text != '\n')
            text = read_field(set->arena, text, package);
        package->length = (int)(text - package->paragraph) - (text[-1] == '\n');
        AUTO_FREE char *qualified =
            string_format("%s:%s", fields[FIELD_PACKAGE], fields[FIELD_ARCHITECTURE]);
        package->key = text_equal(fields[FIELD_MULTI_ARCH], "same")
                           ? arena_text(set->arena, qualified)
                           : fields[FIELD_PACKAGE];
        set_add(set, package);
    }
}

static void set_release(struct package_set *set)
{
    free(set->items);
    hash_table_release(&set->by_key, NULL);
    hash_table_release(&set->offers, NULL);
}

static bool version_fits(const char *version, const struct relation *relation)
{
    const char *sign = relation->sign;
    if (!*sign || !*version)
        return !*sign;
    int order = dpkg_version_compare(version, relation->version);
    return strchr(sign, order < 0 ? '<' : order > 0 ? '>' : '=');
}

/* Whether a package other than `except` fits one of the alternatives at the start of the text. */
static bool is_offered(const struct package_set *set, const char *text, const char *except)
{
    for (;; text += strcspn(text, "|") + 1) {
        struct relation wanted = parse_relation(set->arena, text);
        const struct offer *offer = hash_table_get(&set->offers, wanted.name, strlen(wanted.name));
        for (; offer; offer = offer->next)
            if (version_fits(offer->version, &wanted) &&
                !text_equal(offer->package->fields[FIELD_PACKAGE], except))
                return true;
        if (text[strcspn(text, "|,")] != '|')
            return false;
    }
}

/* Reports only problems that the merge causes, and not those that the package's own list had. */
static void check_relations(const struct package *package, const struct package_set *origin,
                            const struct package_set *merged, struct string_list *problems)
{
    const char *name = package->fields[FIELD_PACKAGE];
    for (enum field field = FIELD_DEPENDS; field < FIELD_COUNT; field++) {
        bool needs = field <= FIELD_PRE_DEPENDS;
        const char *except = needs ? NULL : name;
        for (const char *at = package->fields[field]; at && *at; at = after(at, ",")) {
            at += strspn(at, SPACE);
            if (is_offered(merged, at, except) != needs && is_offered(origin, at, except) == needs)
                string_list_give(problems, string_format("%s %s %.*s", name,
                                                         needs ? "needs" : "conflicts with",
                                                         (int)strcspn(at, ",\n"), at));
        }
    }
}

struct merging {
    struct package_set former, host, system, merged;
    struct hash_table unpacked;
    struct dpkg_merge *result;
};

static const struct package *choose(struct merging *merging, const char *key)
{
    const struct package *hosts = find(&merging->host, key), *own = find(&merging->system, key);
    const char *before = installed_version(find(&merging->former, key));
    const char *on_host = installed_version(hosts), *in_system = installed_version(own);
    if (text_equal(on_host, before) || text_equal(on_host, in_system))
        return own;
    if (text_equal(in_system, before) && !hash_table_get(&merging->unpacked, key, strlen(key))) {
        merging->result->taken++;
        return hosts;
    }
    /* A package that the system has removed stays removed, even if the host installed it later,
     * because the system's whiteouts hide the host's files. */
    if (!in_system)
        return own;
    string_list_add(&merging->result->reinstall, key);
    string_list_give(
        &merging->result->problems,
        on_host
            ? string_format("%s is %s in the system and %s on the host", key, in_system, on_host)
            : string_format("%s is changed in the system and gone from the host", key));
    return own;
}

void dpkg_merge(const struct dpkg_lists *lists, struct dpkg_merge *result)
{
    struct arena arena = { 0 };
    struct merging merging = { { .arena = &arena },
                               { .arena = &arena },
                               { .arena = &arena },
                               { .arena = &arena },
                               .result = result };
    struct package_set *merged = &merging.merged;
    set_read(&merging.former, lists->former);
    set_read(&merging.host, lists->host);
    set_read(&merging.system, lists->system);
    for (size_t i = 0; i < lists->unpacked->count; i++)
        hash_table_put(&merging.unpacked, lists->unpacked->items[i],
                       strlen(lists->unpacked->items[i]), result);
    for (size_t i = 0; i < merging.system.count; i++)
        set_add(merged, choose(&merging, merging.system.items[i]->key));
    for (size_t i = 0; i < merging.host.count; i++)
        if (!find(&merging.system, merging.host.items[i]->key))
            set_add(merged, choose(&merging, merging.host.items[i]->key));
    for (size_t i = 0; i < merged->count; i++) {
        const struct package *package = merged->items[i];
        bool is_hosts = find(&merging.host, package->key) == package;
        if (is_installed(package))
            check_relations(package, is_hosts ? &merging.host : &merging.system, merged,
                            &result->problems);
        buffer_add_format(&result->status, "%.*s\n\n", package->length, package->paragraph);
    }
    set_release(&merging.former);
    set_release(&merging.host);
    set_release(&merging.system);
    set_release(merged);
    hash_table_release(&merging.unpacked, NULL);
    arena_release(&arena);
}

void dpkg_merge_release(struct dpkg_merge *result)
{
    buffer_release(&result->status);
    string_list_release(&result->problems);
    string_list_release(&result->reinstall);
}

void dpkg_summarise(const char *status, struct buffer *summary)
{
    struct arena arena = { 0 };
    struct package_set set = { .arena = &arena };
    set_read(&set, status);
    for (size_t i = 0; i < set.count; i++) {
        for (size_t field = 0; field < FIELD_PROVIDES; field++)
            if (*set.items[i]->fields[field])
                buffer_add_format(summary, "%s: %s\n", field_names[field],
                                  set.items[i]->fields[field]);
        buffer_add_byte(summary, '\n');
    }
    set_release(&set);
    arena_release(&arena);
}
