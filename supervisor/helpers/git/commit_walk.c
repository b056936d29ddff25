#include "supervisor/helpers/git/commit_walk.h"

#include "supervisor/helpers/git/git_formats.h"

void commit_walk_release(struct commit_walk *walk)
{
    hash_table_release(&walk->commits, NULL);
    buffer_release(&walk->queue);
    arena_release(&walk->memory);
}

static void read_commit(struct commit_walk *walk, struct walk_commit *commit)
{
    AUTO_BUFFER struct buffer content = { 0 }, parents = { 0 };
    struct git_id target;
    commit->type = git_objects_read(walk->objects, &commit->id, &content);
    bool valid = true;
    if (commit->type == GIT_COMMIT)
        valid = git_parse_commit(&content, &commit->tree, &parents, &commit->date);
    else if (commit->type == GIT_TAG && (valid = git_parse_tag(&content, &target)))
        git_ids_add(&parents, &target);
    if (!valid) {
        commit->type = GIT_UNREADABLE;
        return;
    }
    commit->parents.data = arena_copy(&walk->memory, buffer_text(&parents), parents.length);
    commit->parents.length = parents.length;
}

struct walk_commit *commit_walk_get(struct commit_walk *walk, const struct git_id *id,
                                    const struct walk_commit *child)
{
    struct walk_commit *commit = hash_table_get(&walk->commits, id, sizeof *id);
    if (commit)
        return commit;
    commit = arena_new(&walk->memory, sizeof *commit);
    commit->id = *id;
    commit->date = child ? child->date : INT64_MAX;
    read_commit(walk, commit);
    hash_table_put(&walk->commits, id, sizeof *id, commit);
    return commit;
}

void commit_walk_push(struct commit_walk *walk, struct walk_commit *commit)
{
    if (commit->queued)
        return;
    commit->queued = true;
    size_t at = walk->queue.length / sizeof commit;
    buffer_add(&walk->queue, &commit, sizeof commit);
    struct walk_commit **heap = (void *)walk->queue.data;
    for (; at && heap[(at - 1) / 2]->date < commit->date; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = commit;
}

struct walk_commit *commit_walk_pop(struct commit_walk *walk)
{
    struct walk_commit **heap = (void *)walk->queue.data;
    size_t count = walk->queue.length / sizeof *heap;
    if (!count)
        return NULL;
    struct walk_commit *newest = heap[0], *last = heap[--count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1]->date > heap[child]->date;
        if (heap[child]->date <= last->date)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    buffer_resize(&walk->queue, count * sizeof *heap);
    newest->queued = false;
    return newest;
}
