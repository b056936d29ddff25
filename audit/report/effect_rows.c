#include "audit/report/effect_rows.h"

#include "audit/report/package_rows.h"
#include "audit/report/report.h"
#include "audit/undo/git_files.h"
#include "policies/match/shell_unwrap.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

/* Beyond this many in a run, only the first few of each step's lists are kept. */
enum { MAX_EFFECTS = 200000, ALWAYS_LISTED = 4 };

static bool is_declined(const struct audit_row *row)
{
    return row->verdict == VERDICT_DENY && row->rule && text_starts(row->rule, "decline ");
}

static bool is_approval(const struct audit_row *row)
{
    return row->verdict == VERDICT_ALLOW && (row->by == BY_PERSON || row->by == BY_UNATTENDED);
}

bool effect_row_is_agents_own(const struct audit_row *row)
{
    bool is_routine_host = row->request.kind == KIND_CONNECT && !row->step;
    return row->by_agent && row->verdict == VERDICT_ALLOW && row->by == BY_RULE && row->rule &&
           (is_routine_host || text_ends(row->rule, "--by agent"));
}

/* The name of the branch that the row moves, or NULL. */
static const char *branch_of(const struct audit_row *row)
{
    const char *name = row->target + git_folder_length(row->target);
    bool is_ref = name != row->target && text_starts(name, "/refs/heads/");
    return is_ref && row->request.arriving ? name + strlen("/refs/heads/") : NULL;
}

/* git's lock files and the like are in no class, since one that stays behind matters. */
static bool is_git_lock(const char *path)
{
    return git_folder_length(path) && text_ends(path, ".lock");
}

bool effect_row_is_routine(const struct effect_reader *reader, const struct audit_row *row)
{
    if (is_approval(row) || (row->verdict == VERDICT_DENY && !is_declined(row)))
        return false;
    if (!report_row_happened(row))
        return true;
    AUTO_FREE char *package = package_row_name(row);
    if (row->request.kind == KIND_WRITE)
        return !branch_of(row) && !package &&
               (is_git_lock(row->target) ||
                path_class_is_folded(path_class_of_row(&reader->classifier, row)));
    return row->request.kind != KIND_CONNECT && !row->secret;
}

static bool has_room(struct effect_reader *reader, struct effect_entry *entry,
                     enum effect_kind kind, const struct effect *like)
{
    return reader->listed < MAX_EFFECTS || entry->tally.counts[kind] < ALWAYS_LISTED ||
           effect_tally_find(&entry->tally, kind, like->verb, like->target);
}

static struct effect *add(struct effect_reader *reader, struct effect_entry *entry,
                          enum effect_kind kind, const struct audit_row *row, struct effect like)
{
    bool is_known = effect_tally_find(&entry->tally, kind, like.verb, like.target);
    AUTO_FREE char *command =
        is_known || (kind == EFFECT_READ && !reader->path) ? NULL : report_command(row->command);
    /* An agent's arguments are the same all along, and long. */
    if (command && row->by_agent)
        command[strcspn(command, " ")] = '\0';
    like.command = like.command ?: command;
    like.step = row->step;
    like.id = row->id;
    like.time_ms = row->time_ms;
    struct effect *effect = NULL;
    if (has_room(reader, entry, kind, &like))
        effect = kind == EFFECT_CHANGE
                     ? effect_tally_change(&entry->tally, &reader->memory, &like)
                     : effect_tally_add(&entry->tally, &reader->memory, kind, &like);
    if (effect && kind != EFFECT_CHANGE)
        effect->count += row->count;
    reader->listed += effect && !is_known;
    entry->shown.lists[kind].omitted += !effect;
    return effect;
}

/* The rule, or who answered and why. */
static char *reason_of(const struct audit_row *row)
{
    const char *by = row->by == BY_PERSON ? row->who : row->by == BY_RULE ? row->rule : NULL;
    return string_format("%s%s%s", by ?: decided_by_name(row->by), row->reason ? ": " : "",
                         row->reason ?: "");
}

static void add_ruling(struct effect_reader *reader, struct effect_entry *entry,
                       enum effect_kind kind, const struct audit_row *row)
{
    AUTO_FREE char *command = row->request.kind == KIND_EXEC ? report_command(row->target) : NULL;
    AUTO_FREE char *reason = reason_of(row);
    add(reader, entry, kind, row,
        (struct effect){ .target = command ?: row->target, .verb = row->op, .reason = reason });
}

static void count_path(struct effect_reader *reader, struct effect_entry *entry,
                       enum path_class class, const struct audit_row *row)
{
    uint64_t hash = stable_hash(row->target, strlen(row->target)) + (uint64_t)row->step;
    uint64_t *slot = &reader->seen[hash % SEEN_SLOTS];
    entry->shown.folded[class] += *slot != hash;
    *slot = hash;
}

/* These are guarded too where the change needed no question. */
static bool configures_git(const char *path)
{
    const char *name = path + git_folder_length(path);
    return name != path && (text_equal(name, "/config") || text_starts(name, "/hooks/"));
}

static const char *verb_of(const struct request *request)
{
    bool moves = request->op == OP_RENAME;
    if (request->op == OP_DELETE || (moves && !request->arriving))
        return "deleted";
    bool appears = request->op == OP_CREATE || request->op == OP_MKDIR ||
                   request->op == OP_SYMLINK || request->op == OP_LINK ||
                   (moves && !request->replaces);
    return appears ? "added" : "modified";
}

/* What has been changed in a folder goes with it. */
static void move_contents(struct effect_reader *reader, struct effect_entry *entry,
                          const struct audit_row *row)
{
    const char *from = row->request.other;
    const struct effect *end = entry->tally.last[EFFECT_CHANGE];
    for (struct effect *change = entry->tally.first[EFFECT_CHANGE]; change;
         change = change == end ? NULL : change->next) {
        bool is_there = text_equal(change->verb, "added") || text_equal(change->verb, "renamed") ||
                        text_equal(change->verb, "modified");
        if (!is_there || !path_within(change->target, from) || text_equal(change->target, from))
            continue;
        AUTO_FREE char *to = string_format("%s%s", row->target, change->target + strlen(from));
        add(reader, entry, EFFECT_CHANGE, row,
            (struct effect){ to, "added", .from = change->target, .directory = change->directory });
        add(reader, entry, EFFECT_CHANGE, row,
            (struct effect){ change->target, "deleted", .directory = change->directory });
    }
}

/* Where only one path's rows are read, the row for a rename's new name may not be among them. */
static void add_write_to_path(struct effect_reader *reader, struct effect_entry *entry,
                              const struct audit_row *row)
{
    const struct request *request = &row->request;
    const char *other = request->op == OP_RENAME ? request->other : NULL;
    struct effect change = { row->target, verb_of(request),
                             .from = request->arriving ? other : NULL,
                             .directory = request->directory && request->op != OP_SYMLINK,
                             .guarded = row->sensitive || configures_git(row->target) };
    add(reader, entry, EFFECT_CHANGE, row, change);
    if (other && !request->arriving && !path_within(other, reader->path))
        add(reader, entry, EFFECT_CHANGE, row,
            (struct effect){ other, "added", .from = row->target, .directory = change.directory });
}

/* An upgrade removes a package and installs it again, and a failed install does the opposite. So a
 * step has one effect for each package, which says what came of it all. */
static void add_package(struct effect_reader *reader, struct effect_entry *entry,
                        const struct audit_row *row)
{
    AUTO_FREE char *name = package_row_name(row);
    struct effect *net =
        name ? add(reader, entry, EFFECT_PACKAGE, row, (struct effect){ .target = name }) : NULL;
    if (!net)
        return;
    const char *verb = verb_of(&row->request);
    bool goes = text_equal(verb, "deleted");
    bool is_first = !net->verb && net->id == row->id;
    bool was_absent =
        is_first ? text_equal(verb, "added") : !net->verb || text_equal(net->verb, "installed");
    net->verb = was_absent ? (goes ? NULL : "installed") : goes ? "removed" : "updated";
    net->count = net->verb != NULL;
}

static void add_write(struct effect_reader *reader, struct effect_entry *entry,
                      const struct audit_row *row)
{
    const struct request *request = &row->request;
    enum path_class class = path_class_of_row(&reader->classifier, row);
    if (request->op == OP_LINK && !request->arriving)
        return;
    if (reader->path)
        return add_write_to_path(reader, entry, row);
    add_package(reader, entry, row);
    if (class == PATH_GIT && branch_of(row))
        add(reader, entry, EFFECT_BRANCH, row, (struct effect){ .target = branch_of(row) });
    if (!path_class_is_folded(class) && is_git_lock(row->target))
        class = PATH_GIT;
    if (path_class_is_folded(class))
        return count_path(reader, entry, class, row);
    bool arrives = request->op == OP_RENAME && request->arriving && request->other;
    bool was_listed = arrives && !is_git_lock(request->other) &&
                      !path_class_is_folded(path_class_of(&reader->classifier, request->other));
    add(reader, entry, EFFECT_CHANGE, row,
        (struct effect){ row->target, verb_of(request), .from = was_listed ? request->other : NULL,
                         .directory = request->directory && request->op != OP_SYMLINK,
                         .guarded = row->sensitive || configures_git(row->target) });
    if (was_listed && request->directory)
        move_contents(reader, entry, row);
}

/* By an answer or a rule of the user's. The built-in `mask` lines also match the many files that
 * hold no credential. */
static bool is_masked(const struct audit_row *row)
{
    if (row->by == BY_PERSON)
        return row->sensitive;
    return row->rule && text_starts(row->rule, "mask ") && !text_equal(row->rule_origin, "base");
}

static void add_read(struct effect_reader *reader, struct effect_entry *entry,
                     const struct audit_row *row)
{
    bool is_file = row->request.op != OP_LIST && !row->request.directory;
    bool is_listed = reader->path || (path_class_of_row(&reader->classifier, row) == PATH_PROJECT &&
                                      !git_folder_length(row->target));
    AUTO_FREE char *reason = row->secret || is_masked(row) ? reason_of(row) : NULL;
    if (is_file && reason)
        add(reader, entry, EFFECT_SECRET, row,
            (struct effect){ row->target, row->secret ? "read" : "masked", .reason = reason });
    else if (is_file && is_listed)
        add(reader, entry, EFFECT_READ, row, (struct effect){ .target = row->target });
    else
        entry->shown.other_reads++;
}

static void add_program(struct effect_reader *reader, struct effect_entry *entry,
                        const struct audit_row *row)
{
    const struct request *request = &row->request;
    if (request->op != OP_OUTSIDE && shell_is_wrapper_check(&request->argv))
        return;
    const char *path = request->invoked ?: request->program ?: row->target;
    AUTO_FREE char *command = report_command(row->target);
    add(reader, entry, EFFECT_PROGRAM, row,
        (struct effect){ path_name(path), request->op == OP_OUTSIDE ? "outside" : NULL,
                         .command = command });
}

struct effect *effect_row_add(struct effect_reader *reader, struct effect_entry *entry,
                              const struct audit_row *row)
{
    entry->is_listed = false;
    if (is_declined(row) && !reader->path)
        entry->shown.declined += row->count;
    else if (row->verdict == VERDICT_DENY || is_approval(row))
        add_ruling(reader, entry, is_approval(row) ? EFFECT_APPROVAL : EFFECT_REFUSAL, row);
    if (!report_row_happened(row))
        return NULL;
    if (row->request.kind == KIND_READ)
        add_read(reader, entry, row);
    else if (row->request.kind == KIND_WRITE)
        add_write(reader, entry, row);
    else if (row->request.kind == KIND_EXEC)
        add_program(reader, entry, row);
    return row->request.kind == KIND_CONNECT
               ? add(reader, entry, EFFECT_HOST, row, (struct effect){ .target = row->target })
               : NULL;
}
