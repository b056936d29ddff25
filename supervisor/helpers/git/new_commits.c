#include "supervisor/helpers/git/new_commits.h"

#include "supervisor/helpers/git/commit_walk.h"

/* A commit is new until the walk from the old tips reaches it. */
enum { SEEN_NEW = 1, SEEN_OLD = 2, PARENTS_SEEN = 4 };

struct new_search {
    struct commit_walk walk;
    const struct buffer *barriers;
    size_t new_count;
    size_t new_queued;
    int64_t oldest_new_date;
};

static bool is_new(const struct walk_commit *commit)
{
    return (commit->flags & (SEEN_NEW | SEEN_OLD)) == SEEN_NEW;
}

/* The old side stops at barriers too: what lies behind one has never been sorted into trusted and
 * untrusted, so it is not old. */
static void reach(struct new_search *search, const struct git_id *id,
                  const struct walk_commit *child, unsigned side)
{
    if (git_ids_contain(search->barriers, id))
        return;
    struct walk_commit *commit = commit_walk_get(&search->walk, id, child);
    if (commit->flags & (side | SEEN_OLD))
        return;
    if (is_new(commit)) {
        search->new_count--;
        search->new_queued -= commit->queued;
    }
    commit->flags |= side;
    commit_walk_push(&search->walk, commit);
    if (!is_new(commit))
        return;
    search->new_count++;
    search->new_queued++;
    if (commit->date < search->oldest_new_date)
        search->oldest_new_date = commit->date;
}

static void walk_both_sides(struct new_search *search)
{
    while (search->new_count && !git_objects_timed_out(search->walk.objects)) {
        struct walk_commit *commit = commit_walk_pop(&search->walk);
        if (!commit || (!search->new_queued && commit->date < search->oldest_new_date))
            return;
        if (is_new(commit)) {
            search->new_queued--;
            if (search->new_count + git_ids_count(&commit->parents) > MAX_NEW_COMMITS)
                continue;
        }
        FOR_EACH_GIT_ID (parent, &commit->parents)
            reach(search, parent, commit, is_new(commit) ? SEEN_NEW : SEEN_OLD);
        commit->flags |= PARENTS_SEEN;
    }
}

void new_commits_find(struct git_objects *objects, const struct buffer *new_tips,
                      const struct buffer *old_tips, const struct buffer *barriers,
                      struct buffer *found, struct buffer *new_barriers)
{
    struct new_search search = { .walk.objects = objects,
                                 .barriers = barriers,
                                 .oldest_new_date = INT64_MAX };
    FOR_EACH_GIT_ID (id, new_tips)
        reach(&search, id, NULL, SEEN_NEW);
    FOR_EACH_GIT_ID (id, old_tips)
        reach(&search, id, NULL, SEEN_OLD);
    walk_both_sides(&search);

    for (struct hash_cursor at = { 0 }; hash_table_next(&search.walk.commits, &at);) {
        const struct walk_commit *commit = at.value;
        if (!is_new(commit))
            continue;
        if (commit->type == GIT_UNREADABLE || !(commit->flags & PARENTS_SEEN))
            git_ids_add(new_barriers, &commit->id);
        else if (commit->type == GIT_COMMIT)
            git_ids_add(found, &commit->id);
    }
    commit_walk_release(&search.walk);
}
