#include "supervisor/helpers/git/version_search.h"

#include "supervisor/helpers/git/commit_walk.h"
#include "supervisor/helpers/git/git_formats.h"

#include <string.h>

enum { FIRST_TIPS = 48, RECENT_COMMITS = 32 };
enum { REACHED = 1, CLEAN = 2, VISITED = 4 };

struct found_version {
    bool trusted;
};

struct version_walk {
    struct commit_walk walk;
    const struct commit_trust *trust;
    const struct string_list *paths;
    const struct git_id *wanted;
    struct buffer *versions;

    struct hash_table entries; /* struct git_entry, by tree and the rest of a path */
    struct hash_table found;   /* struct found_version, by struct git_entry */
    size_t inherited;          /* versions that were found and are not trusted so far */
    size_t unclean_queued;
    bool has_wanted;
};

/* NULL if a tree on the way cannot be read. */
static const struct git_entry *look_up(struct version_walk *search, const struct git_id *tree,
                                       const char *path)
{
    static const struct git_entry absent = { .type = GIT_ABSENT };
    AUTO_BUFFER struct buffer key = { 0 }, content = { 0 };
    git_ids_add(&key, tree);
    buffer_add(&key, &path, sizeof path);
    const struct git_entry *result = hash_table_get(&search->entries, key.data, key.length);
    if (result)
        return result;

    struct git_entry entry;
    size_t length = strcspn(path, "/");
    if (git_objects_read(search->walk.objects, tree, &content) != GIT_TREE ||
        !git_parse_tree_entry(&content, tree->size, path, length, &entry))
        return NULL;
    buffer_release(&content);
    if (entry.type == GIT_FOLDER)
        result = path[length] ? look_up(search, &entry.id, path + length + 1) : &absent;
    else if (path[length] || entry.type == GIT_ABSENT)
        result = &absent;
    else
        result = (void *)arena_copy(&search->walk.memory, &entry, sizeof entry);
    if (result)
        hash_table_put(&search->entries, key.data, key.length, (void *)result);
    return result;
}

/* A parent that cannot be read may have had the version: a run can delete objects. */
static bool introduces(struct version_walk *search, const struct walk_commit *commit,
                       const char *path, const struct git_entry *version)
{
    FOR_EACH_GIT_ID (id, &commit->parents) {
        const struct walk_commit *parent = commit_walk_get(&search->walk, id, commit);
        const struct git_entry *before =
            parent->type == GIT_COMMIT ? look_up(search, &parent->tree, path) : NULL;
        if (!before || memcmp(before, version, sizeof *version) == 0)
            return false;
    }
    return true;
}

static void examine(struct version_walk *search, const struct walk_commit *commit, const char *path)
{
    const struct git_entry *version = look_up(search, &commit->tree, path);
    if (!version || version->type == GIT_ABSENT)
        return;
    struct found_version *found = hash_table_get(&search->found, version, sizeof *version);
    if (!found && search->found.count < MAX_FOUND_VERSIONS) {
        found = arena_new(&search->walk.memory, sizeof *found);
        hash_table_put(&search->found, version, sizeof *version, found);
        search->inherited++;
    }
    if (!found || found->trusted ||
        !((commit->flags & CLEAN) || introduces(search, commit, path, version)))
        return;
    found->trusted = true;
    search->inherited--;
    search->has_wanted |= search->wanted && git_id_equal(&version->id, search->wanted);
    buffer_add(search->versions, version, sizeof *version);
}

/* Returns NULL for a barrier. A commit that turns out to be clean is visited again. */
static struct walk_commit *reach(struct version_walk *search, const struct git_id *id,
                                 const struct walk_commit *child, unsigned clean)
{
    if (git_ids_contain(&search->trust->barriers, id))
        return NULL;
    if (git_ids_contain(&search->trust->untrusted, id))
        clean = 0;
    struct walk_commit *commit = commit_walk_get(&search->walk, id, child);
    if ((commit->flags & (REACHED | clean)) == (REACHED | clean))
        return commit;
    search->unclean_queued += !clean;
    search->unclean_queued -= commit->queued;
    commit->flags = REACHED | clean;
    commit_walk_push(&search->walk, commit);
    return commit;
}

static void visit(struct version_walk *search, struct walk_commit *commit)
{
    if (commit->flags & VISITED)
        return;
    commit->flags |= VISITED;
    if (commit->type == GIT_COMMIT && !git_ids_contain(&search->trust->untrusted, &commit->id))
        for (size_t i = 0; i < search->paths->count; i++)
            examine(search, commit, search->paths->items[i]);
    FOR_EACH_GIT_ID (parent, &commit->parents)
        reach(search, parent, commit, commit->flags & CLEAN);
}

/* Tips are visited at once, however old they are. */
static void visit_tips(struct version_walk *search, const struct buffer *tips, size_t from,
                       size_t to, unsigned clean)
{
    const struct git_id *ids = (const void *)tips->data;
    for (size_t i = from; i < to && i < git_ids_count(tips) && !search->has_wanted; i++) {
        struct walk_commit *commit = reach(search, &ids[i], NULL, clean);
        if (commit)
            visit(search, commit);
    }
}

static bool visit_next(struct version_walk *search)
{
    if (search->has_wanted || git_objects_timed_out(search->walk.objects))
        return false;
    struct walk_commit *commit = commit_walk_pop(&search->walk);
    if (!commit)
        return false;
    search->unclean_queued -= !(commit->flags & CLEAN);
    visit(search, commit);
    return true;
}

bool version_search(struct git_objects *objects, const struct buffer *tips,
                    const struct commit_trust *trust, const struct string_list *paths,
                    const struct git_id *wanted, struct buffer *versions)
{
    struct version_walk search = { .walk.objects = objects,
                                   .trust = trust,
                                   .paths = paths,
                                   .wanted = wanted,
                                   .versions = versions };
    visit_tips(&search, &trust->clean, 0, FIRST_TIPS, CLEAN);
    visit_tips(&search, tips, 0, FIRST_TIPS, 0);
    size_t visits = search.walk.queue.length / sizeof(void *) + RECENT_COMMITS;
    for (size_t i = 0; i < visits || (search.inherited && search.unclean_queued); i++)
        if (!visit_next(&search))
            break;

    if (wanted) {
        visit_tips(&search, &trust->clean, FIRST_TIPS, SIZE_MAX, CLEAN);
        visit_tips(&search, tips, FIRST_TIPS, SIZE_MAX, 0);
        while (visit_next(&search))
            continue;
    }
    bool all_tips =
        wanted || (git_ids_count(tips) <= FIRST_TIPS && git_ids_count(&trust->clean) <= FIRST_TIPS);
    bool complete = all_tips && !search.has_wanted && !search.walk.queue.length &&
                    !git_objects_timed_out(objects);
    hash_table_release(&search.entries, NULL);
    hash_table_release(&search.found, NULL);
    commit_walk_release(&search.walk);
    return complete;
}
