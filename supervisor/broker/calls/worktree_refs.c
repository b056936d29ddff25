/* Which refs a --worktree run may move, and the words for a move that it may not. A change is
 * judged by the value that git would read before and after it, whether from a file or from
 * packed-refs. */
#include "supervisor/broker/calls/worktree_state.h"

#include "audit/undo/git_refs.h"
#include "policies/content/plain_values.h"
#include "share/base/memory.h"
#include "share/base/text.h"

enum { MAX_LISTED = 100, SHORT_ID = 10 };

#define FOR_EACH_CHANGE(change, list)                                                              \
    for (const struct ref_change *(change) = (const void *)buffer_text(list);                      \
         (const char *)(change) < buffer_text(list) + (list)->length; (change)++)

static const struct hash_table *packed_refs(struct call *call)
{
    struct worktree_guard *guard = call->broker->worktree;
    struct file_stat now = worktree_stat(call, "packed-refs");
    if (!file_id_equal(&now.identity, &guard->packed_stat.identity) ||
        !file_stat_unwritten(&now, &guard->packed_stat)) {
        AUTO_BUFFER struct buffer text = { 0 };
        worktree_read(call, "packed-refs", &text);
        git_refs_parse_packed(&guard->packed, buffer_text(&text));
        guard->packed_stat = now;
    }
    return &guard->packed;
}

static const char *look_up(const struct hash_table *table, const char *name)
{
    return hash_table_get(table, name, strlen(name));
}

/* A file that holds anything but one plain value gives "?". An empty lock gives "". */
static char *read_value(struct call *call, const char *name)
{
    struct file_stat info = worktree_stat(call, name);
    if (!info.mode || S_ISDIR(info.mode))
        return NULL;
    AUTO_BUFFER struct buffer text = { 0 };
    if (info.size < PATH_MAX)
        worktree_read(call, name, &text);
    AUTO_FREE char *value = git_refs_parse_loose(buffer_text(&text));
    bool plain = value && strlen(value) + 1 >= text.length &&
                 (git_is_object_id(value) || text_starts(value, "ref: refs/"));
    return plain ? TAKE(value) : string_copy(info.size ? "?" : "");
}

char *worktree_ref_value(struct call *call, const char *ref)
{
    return read_value(call, ref) ?: string_copy(look_up(packed_refs(call), ref));
}

static const char *last_word(const char *value)
{
    const char *space = strrchr(value, ' ');
    return space ? space + 1 : value;
}

/* A branch stops being the run's once somebody else has moved it. */
bool worktree_owns_ref(struct call *call, const char *ref, const char *value)
{
    struct worktree_guard *guard = call->broker->worktree;
    return text_equal(ref, guard->branch) ||
           (value && value_is_one_of(last_word(value), look_up(&guard->refs, ref) ?: ""));
}

/* Git looks for a short name among tags, then branches, then remote-tracking branches. A new ref
 * can also hide another where the filesystem ignores case, or keep its file from being made. */
static bool hides_a_ref(struct call *call, const char *ref, const struct hash_table *existing)
{
    const char *name = strchr(ref + strlen("refs/"), '/') + 1;
    if (value_is_one_of(name, "HEAD refs/* heads/* tags/* remotes/*"))
        return true;
    bool is_tag = text_starts(ref, "refs/tags/");
    AUTO_FREE char *branch = string_format("refs/heads/%s", name);
    AUTO_FREE char *remote = string_format("refs/remotes/%s", name);
    AUTO_FREE char *loose_branch = is_tag ? read_value(call, branch) : NULL;
    AUTO_FREE char *loose_remote = read_value(call, remote);
    if (loose_branch || loose_remote || (is_tag && look_up(existing, branch)) ||
        look_up(existing, remote))
        return true;
    bool ignores_case = call->deps->project->ignores_case;
    for (struct hash_cursor at = { 0 }; !is_tag && hash_table_next(existing, &at);) {
        size_t shared = strnlen(ref, at.key_size);
        if ((ignores_case ? strncasecmp : strncmp)(ref, at.key, shared) == 0 &&
            strchr("/", ref[shared]) && strchr("/", at.key[shared]))
            return true;
    }
    return false;
}

static bool is_fetching(const struct call *call)
{
    AUTO_STRINGS struct string_list operands = { 0 };
    return worktree_caller_runs(call, "fetch push", NULL) ||
           (worktree_caller_runs(call, "remote", &operands) && operands.count &&
            value_is_one_of(operands.items[0], "prune set-head"));
}

static bool is_free(struct call *call, const struct ref_change *change,
                    const struct hash_table *existing)
{
    const char *ref = change->name;
    if (text_equal(change->old, change->new))
        return true;
    /* A write to a symbolic ref, by the person's own git too, moves the ref that it names. */
    if (change->new && !git_is_object_id(change->new))
        return text_starts(ref, "refs/remotes/") && text_ends(ref, "/HEAD") &&
               text_starts(change->new, "ref: refs/remotes/") && !strstr(change->new, "..") &&
               is_fetching(call);
    if (text_equal(ref, STASH_REF))
        return worktree_keeps_stash(call, change);
    bool own = worktree_owns_ref(call, ref, change->old);
    /* `git remote remove` deletes what the run has fetched from a remote that it added. */
    if (value_is_one_of(ref, "refs/remotes/* refs/prefetch/*"))
        return is_fetching(call) || (own && !change->new);
    if (own)
        return true;
    bool may_make = text_starts(ref, "refs/heads/") ||
                    (text_starts(ref, "refs/tags/") && worktree_caller_runs(call, "fetch", NULL));
    return may_make && !change->old && !hides_a_ref(call, ref, existing);
}

/* The old value stays the run's too, since the call may yet fail. */
static void note_own(struct call *call, const struct ref_change *change)
{
    const char *ref = change->name;
    struct hash_table *refs = &call->broker->worktree->refs;
    bool made = !change->old && value_is_one_of(ref, "refs/heads/* refs/remotes/*");
    if (change->new && (made || worktree_owns_ref(call, ref, change->old)))
        git_refs_set(
            refs, ref,
            string_format("%s %s", last_word(change->new), last_word(change->old ?: change->new)));
}

static void add_commits(struct buffer *text, const char *before, long count)
{
    buffer_add_format(text, "%s %ld commit%s", before, count, count == 1 ? "" : "s");
}

/* With a preview, it has git count and list the commits. */
static void describe(struct call *call, const struct ref_change *change, struct buffer *effect,
                     struct buffer *preview)
{
    AUTO_FREE char *title = shared_ref_title(change->name);
    AUTO_BUFFER struct buffer counts = { 0 };
    bool to_id = git_is_object_id(change->new);
    long lost = 0, gained = 0;
    if (preview && git_is_object_id(change->old) && (to_id || !change->new) &&
        worktree_examine(call, SHARING_COUNT_COMMITS, change->old, change->new ?: change->name,
                         &counts) &&
        strchr(buffer_text(&counts), '\n')) {
        char *rest;
        lost = strtol(counts.data, &rest, 10);
        gained = strtol(rest, NULL, 10);
        buffer_add_text(preview, strchr(counts.data, '\n') + 1);
    }
    if (!change->new) {
        buffer_add_format(effect, "deletes %s", title);
        if (lost)
            add_commits(effect, ", and no other branch has its last", lost);
    } else if (text_starts(change->new, "ref: ")) {
        AUTO_FREE char *other = shared_ref_title(change->new + strlen("ref: "));
        buffer_add_format(effect, "makes %s stand for %s", title, other);
    } else if (!to_id) {
        buffer_add_format(effect, "breaks %s, by writing what is no commit's id", title);
    } else if (lost && gained) {
        buffer_add_format(effect, "rewrites %s:", title);
        add_commits(effect, " it loses", lost);
        add_commits(effect, " and gains", gained);
    } else if (lost || gained) {
        buffer_add_format(effect, lost ? "rewinds %s" : "moves %s forward", title);
        add_commits(effect, " by", lost + gained);
    } else {
        buffer_add_format(effect, change->old ? "moves %s to %.*s" : "makes %s, at %.*s", title,
                          SHORT_ID, change->new);
    }
}

static char *key_of(const struct ref_change *change)
{
    return string_format("%s %s %s", change->name, change->old ?: "-", change->new ?: "-");
}

/* Returns as worktree_find_answer. `asked` gets the change if it has no answer yet. */
static int judge(struct call *call, const struct ref_change *change,
                 const struct hash_table *existing, struct buffer *asked)
{
    if (is_free(call, change, existing) || worktree_rule_allows(call, change->name))
        return 0;
    AUTO_FREE char *key = key_of(change);
    int result = worktree_find_answer(call, key);
    if (result == WORKTREE_UNANSWERED)
        buffer_add(asked, change, sizeof *change);
    return result;
}

/* Git locks all the refs of a transaction before it changes the first, so one question can cover
 * them. An empty lock is for a deletion. `texts` keeps the strings. */
static void add_locked_refs(struct call *call, struct buffer *asked,
                            const struct hash_table *existing, struct string_list *texts)
{
    struct hash_table listed = { 0 };
    bool deleting = false;
    FOR_EACH_CHANGE(change, asked)
    {
        hash_table_put(&listed, change->name, strlen(change->name), &listed);
        deleting |= !change->new;
    }
    for (struct hash_cursor at = { 0 }; hash_table_next(&call->broker->worktree->made, &at);) {
        char *ref = text_starts(at.key, "refs/") ? shared_locked_name(at.key) : NULL;
        if (!ref)
            continue;
        string_list_give(texts, ref);
        if (look_up(&listed, ref) || ((struct made_file *)at.value)->maker != call->process->pid)
            continue;
        char *old = worktree_ref_value(call, ref), *new = read_value(call, at.key);
        if (old)
            string_list_give(texts, old);
        if (new)
            string_list_give(texts, new);
        if (new && (*new || deleting))
            judge(call, &(struct ref_change){ ref, old, *new ? new : NULL }, existing, asked);
    }
    hash_table_release(&listed, NULL);
}

static int ask_about(struct call *call, const struct buffer *asked)
{
    const struct ref_change *first = (const void *)asked->data;
    size_t count = asked->length / sizeof *first;
    AUTO_WORKTREE_QUESTION struct worktree_question question = { first->name,
                                                                 .deletes = !first->new };
    for (size_t i = 0; i < count; i++) {
        string_list_give(&question.keys, key_of(&first[i]));
        if (i == 0 || i > MAX_LISTED)
            continue;
        buffer_add_text(&question.preview, "! it also ");
        AUTO_BUFFER struct buffer commits = { 0 };
        describe(call, &first[i], &question.preview, count <= 10 ? &commits : NULL);
        buffer_add_byte(&question.preview, '\n');
    }
    describe(call, first, &question.effect, &question.preview);
    if (count > 1)
        buffer_add_format(&question.effect, ", and changes %zu more ref%s", count - 1,
                          count == 2 ? "" : "s");
    return worktree_ask(call, &question);
}

int worktree_change_refs(struct call *call, const struct buffer *changes,
                         const struct hash_table *existing)
{
    AUTO_BUFFER struct buffer asked = { 0 };
    FOR_EACH_CHANGE(change, changes)
    {
        int result = judge(call, change, existing, &asked);
        if (result < 0)
            return result;
    }
    if (asked.length) {
        AUTO_STRINGS struct string_list texts = { 0 };
        add_locked_refs(call, &asked, existing, &texts);
        return ask_about(call, &asked);
    }
    FOR_EACH_CHANGE(change, changes)
    note_own(call, change);
    return 0;
}

int worktree_change_ref(struct call *call, const char *ref, const char *value)
{
    AUTO_FREE char *old = worktree_ref_value(call, ref);
    AUTO_BUFFER struct buffer changes = { 0 };
    buffer_add(&changes, &(struct ref_change){ ref, old, value }, sizeof(struct ref_change));
    return worktree_change_refs(call, &changes, packed_refs(call));
}

int worktree_replace_ref(struct call *call, const char *source, const char *ref)
{
    AUTO_FREE char *value = read_value(call, source);
    AUTO_FREE char *old = worktree_ref_value(call, ref);
    if (!value || text_equal(old, value))
        return value ? 0 : CALL_AGAIN;
    return worktree_change_ref(call, ref, value) ?: worktree_add_held_line(call, ref);
}

/* Without the lock, somebody could move the ref between this check and the removal. */
int worktree_remove_ref(struct call *call, const char *ref)
{
    AUTO_FREE char *old = read_value(call, ref);
    AUTO_FREE char *packed = string_copy(look_up(packed_refs(call), ref));
    /* Its new packed-refs was left out, so even the run's own branch must keep its file. */
    if (!text_equal(old, packed) && worktree_caller_runs(call, "pack-refs gc maintenance", NULL))
        return CALL_DONE;
    bool unlocked = text_equal(old, packed) && !worktree_holds_lock(call, ref) &&
                    !worktree_owns_ref(call, ref, old);
    return unlocked ? worktree_ask_by_name(call, ref, false)
                    : worktree_change_ref(call, ref, packed);
}

/* A loose ref hides its packed value only until somebody's `git pack-refs` removes the file. So a
 * packed value may change unasked only to the present one. */
static void add_packed_change(struct call *call, const char *ref, const char *old, const char *new,
                              struct buffer *changes, struct string_list *texts)
{
    if (text_equal(old, new))
        return;
    char *present = read_value(call, ref) ?: string_copy(old);
    string_list_add(texts, ref);
    struct ref_change change = { texts->items[texts->count - 1], present, new };
    if (present)
        string_list_give(texts, present);
    buffer_add(changes, &change, sizeof change);
}

int worktree_replace_packed_refs(struct call *call, const char *source)
{
    if (!worktree_holds_lock(call, "packed-refs") ||
        !worktree_examine(call, SHARING_CHECK_PACKED_REFS, source, NULL, NULL))
        return worktree_ask_by_name(call, "packed-refs", false);
    AUTO_BUFFER struct buffer text = { 0 }, changes = { 0 };
    AUTO_STRINGS struct string_list texts = { 0 };
    AUTO_GIT_REFS struct git_refs new = { 0 };
    worktree_read(call, source, &text);
    git_refs_parse_packed(&new.packed, buffer_text(&text));
    const struct hash_table *old = packed_refs(call);
    for (struct hash_cursor at = { 0 }; hash_table_next(&new.packed, &at);)
        add_packed_change(call, at.key, look_up(old, at.key), at.value, &changes, &texts);
    for (struct hash_cursor at = { 0 }; hash_table_next(old, &at);)
        if (!look_up(&new.packed, at.key))
            add_packed_change(call, at.key, at.value, NULL, &changes, &texts);
    return worktree_change_refs(call, &changes, old);
}
