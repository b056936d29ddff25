#include "supervisor/broker/stage/review.h"

#include "policies/content/harmless.h"
#include "policies/redact/placeholder.h"
#include "share/base/digest.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/stage/content_compare.h"
#include "supervisor/broker/stage/credentials.h"
#include "supervisor/broker/stage/named_files.h"
#include "supervisor/decide/question_scope.h"
#include "supervisor/decide/saves.h"
#include "supervisor/process/process_table.h"

#include <fcntl.h>

enum { MAX_MADE = 100 * 1000 };

struct reviewer {
    pthread_mutex_t reading;          /* one review at a time holds contents in memory */
    struct hash_table first_versions; /* struct buffer, by path; under `reading` */

    pthread_mutex_t lock;
    struct hash_table made; /* by path: the pid_t of a folder's maker, or one of these */
};

enum { MADE_FILE = 0, MADE_TEMPORARY = -1 };

struct version {
    struct buffer content;
    mode_t mode; /* 0 if there is no file */
};

#define AUTO_VERSION AUTO(version_release)

static void version_release(struct version *version)
{
    buffer_release(&version->content);
}

struct reviewer *reviewer_new(void)
{
    struct reviewer reviewer = { .reading = PTHREAD_MUTEX_INITIALIZER,
                                 .lock = PTHREAD_MUTEX_INITIALIZER };
    return memory_copy(&reviewer, sizeof reviewer);
}

void review_release(struct content_review *review)
{
    request_free(TAKE(review->request));
    ruling_release(&review->ruling);
    buffer_release(&review->restored);
    fd_close(&review->present);
}

void ruling_allow_by_content(struct ruling *ruling, const char *why)
{
    ruling->decision = (struct decision){ .verdict = VERDICT_ALLOW };
    ruling->by = BY_DEFAULT;
    snprintf(ruling->reason, sizeof ruling->reason, "%s", why);
}

static int read_version(int file, struct version *version)
{
    struct stat info;
    if (file < 0)
        return 0;
    if (fstat(file, &info) < 0)
        return -errno;
    version->mode = info.st_mode;
    if (S_ISREG(info.st_mode))
        return io_read_file(AT_FDCWD, fd_path(file).text, MAX_STAGED_BYTES, &version->content);
    ssize_t length = readlinkat(file, "", buffer_room(&version->content, PATH_MAX), PATH_MAX);
    buffer_resize(&version->content, length < 0 ? 0 : (size_t)length);
    return length < 0 ? -EINVAL : 0;
}

static struct known_version as_known(const char *path, const struct version *version)
{
    return (struct known_version){ path, &version->content, S_ISLNK(version->mode),
                                   S_ISREG(version->mode) && (version->mode & S_IXUSR) };
}

static bool has_same_bytes(const struct version *a, const struct version *b)
{
    return S_ISREG(a->mode) && S_ISREG(b->mode) && a->content.length == b->content.length &&
           memcmp(buffer_text(&a->content), buffer_text(&b->content), a->content.length) == 0;
}

static struct decision decide_write(struct broker *broker, struct process *process,
                                    const struct request *like, const char *path)
{
    struct request request = *like;
    request.target = path;
    request.in_git_folder = NULL;
    AUTO_RULING struct ruling ruling = { 0 };
    decide_by_rules(broker->deps.decider, process, &request, &ruling);
    ruling.decision.rule = NULL;
    return ruling.decision;
}

static void describe_file(const struct version *present, const struct version *proposed,
                          struct buffer *preview)
{
    bool runs = proposed->mode & S_IXUSR;
    if (!present->mode)
        buffer_add_format(preview, "! a new%s%s file\n", proposed->content.length ? "" : " empty",
                          runs ? " executable" : "");
    else if (S_ISLNK(present->mode))
        buffer_add_text(preview, "! it replaces a symlink\n");
    else if (runs != (bool)(present->mode & S_IXUSR))
        buffer_add_format(preview, "! it %s executable\n", runs ? "becomes" : "is no longer");
}

/* A file named `config` in a folder of hooks or skills is not git's. */
static enum file_format format_of(struct broker *broker, const struct request *request)
{
    enum file_format format = file_format_of(request->target);
    if (format != FORMAT_GIT_CONFIG && format != FORMAT_GIT_COMMONDIR)
        return format;
    const char *path = request->in_git_folder ?: request->target;
    const char *common = broker->deps.project->git_common_dir;
    const char *in_git =
        common && path_within(path, common) ? path + strlen(common) : strstr(path, "/.git/");
    return in_git && !strstr(in_git, "/hooks/") ? format : FORMAT_NONE;
}

static bool may_read_masked(struct broker *broker, struct process *process, const char *path)
{
    AUTO_RULING struct ruling ruling = { 0 };
    const struct request read = { KIND_READ, OP_READ, .target = path, .maskable = true };
    decide_by_rules(broker->deps.decider, process, &read, &ruling);
    return ruling.decision.masked || credentials_were_masked(broker, path);
}

/* Finds the values for the placeholders in the new content. Returns 1 if the run knows the file
 * masked; then `present` becomes its masked content, which the new one may be compared with. */
static int restore_values(struct broker *broker, struct process *process,
                          struct content_review *review, struct version *present,
                          const struct version *proposed)
{
    const char *path = review->request->target;
    bool was_masked = credentials_were_masked(broker, path);
    if (!(review->ruling.decision.guards_reading || was_masked) || review->holds_secret)
        return 0;
    bool needs_values = placeholder_occurs_in(&proposed->content);
    bool is_file = S_ISREG(present->mode);
    AUTO_MASKED_FILE struct masked_file masked = { 0 };
    int result = is_file ? credentials_find(broker, path, review->present, &masked) : 0;
    if (result < 0 || (!masked.credentials && !was_masked))
        return needs_values ? result : 0;
    if (!may_read_masked(broker, process, path))
        return needs_values ? -ENOKEY : 0;
    if (needs_values)
        result =
            credentials_restore(broker, path, is_file ? &present->content : &(struct buffer){ 0 },
                                &proposed->content, &review->restored);
    if (result < 0 || !masked.credentials)
        return result;
    buffer_resize(&present->content, 0);
    buffer_add(&present->content, masked.content.data, masked.content.length);
    review->was_secret = true;
    return 1;
}

const struct buffer *review_restored(const struct content_review *review, const char *path)
{
    bool replaces_copy = review->restored.length || review->needs_new_inode;
    return replaces_copy && text_equal(review->request->target, path) ? &review->restored : NULL;
}

/* Git puts these in each new repository, and never runs them. The base profile allows them in the
 * workspace, but has no way to say "wherever the run may write". */
static bool is_new_hook_sample(struct broker *broker, const struct process *process,
                               const struct content_review *review)
{
    const char *path = review->request->target;
    AUTO_FREE char *folder = path_parent(path);
    return review->present < 0 && text_ends(path, ".sample") && text_ends(folder, "/hooks") &&
           strstr(folder, "/.git/") && !path_within(path, broker->deps.project->workspace) &&
           review_made_folder(broker, process, path);
}

static int judge(struct broker *broker, struct process *process, int content,
                 struct content_review *review)
{
    struct request *request = review->request;
    const struct decision guard = review->ruling.decision;
    AUTO_VERSION struct version present = { 0 };
    AUTO_VERSION struct version proposed = { 0 };
    int result = read_version(content, &proposed) ?: read_version(review->present, &present);
    result = result ?: restore_values(broker, process, review, &present, &proposed);
    if (result < 0 || !guard.by_content)
        return result;
    bool masked = result;
    result = 0;
    if (guard.only_masks && guard.in_allowed) {
        ruling_allow_by_content(&review->ruling, "its credentials stay masked");
        return 0;
    }

    if (guard.in_allowed && is_new_hook_sample(broker, process, review)) {
        ruling_allow_by_content(&review->ruling, "it is one of git's sample hooks");
        return 0;
    }

    bool is_empty_secret =
        guard.guards_reading && S_ISREG(proposed.mode) && !proposed.content.length;
    review->needs_new_inode = is_empty_secret;
    bool same_mode = !((present.mode ^ proposed.mode) & S_IXUSR);
    /* Were a secret compared with what the run wrote, the lack of a question would confirm a guess.
     */
    bool may_compare =
        !review->holds_secret && (!guard.guards_reading || masked || !present.content.length);
    bool may_be_known =
        !review->holds_secret && !guard.always_asks &&
        (guard.in_allowed || !known_is_in_other_worktree(broker->deps.known, request->target));
    if (may_compare && same_mode && has_same_bytes(&present, &proposed)) {
        review->unchanged = present.mode == proposed.mode;
        ruling_allow_by_content(&review->ruling, "its content is unchanged");
        return 0;
    }
    enum file_format format =
        guard.in_allowed && may_compare && may_be_known ? format_of(broker, request) : FORMAT_NONE;
    AUTO_BUFFER struct buffer remarks = { 0 }, diff = { 0 }, risk = { 0 };
    describe_file(&present, &proposed, &remarks);
    if (!review->restored.length && placeholder_occurs_in(&proposed.content))
        buffer_add_text(&remarks,
                        "! it keeps its placeholders, so it is no backup of the values\n");
    const struct known_version version = as_known(request->target, &proposed);
    const struct buffer none = { 0 };
    const struct content_comparison comparison = { format, request->target,
                                                   S_ISREG(present.mode) ? &present.content : &none,
                                                   &proposed.content,
                                                   &broker->reviewer->first_versions };

    /* Formats come first, since looking through the history takes longer. */
    if (format)
        result = content_compare(broker, &comparison, &diff, &risk);
    if (result > 0) {
        ruling_allow_by_content(&review->ruling, "it changes only harmless keys");
        return 0;
    }
    bool known = may_be_known && known_has(broker->deps.known, &version);
    if (!review->holds_secret && named_files_are_known(broker, &version, known, &remarks) &&
        known) {
        /* Git takes another inode than the one that it wrote for a local change. */
        review->needs_new_inode = false;
        ruling_allow_by_content(&review->ruling, "it is a known version");
        return 0;
    }
    if (is_empty_secret && guard.in_allowed && may_be_known && review->present < 0) {
        ruling_allow_by_content(&review->ruling, "it is a new empty file");
        return 0;
    }
    if (!format)
        result = content_compare(broker, &comparison, &diff, &risk);
    request->preview = string_format("%s%s", buffer_text(&remarks), buffer_text(&diff));
    request->risk = risk.length ? buffer_take(&risk) : NULL;
    request->digest = string_format(
        "%s %o", sha256_hex(buffer_text(&proposed.content), proposed.content.length).text,
        proposed.mode & S_IXUSR);
    return result;
}

/* A new temporary file in a guarded folder is judged as the file that it is to replace, so that a
 * save is one question and shows the real change. */
static char *find_subject(struct broker *broker, struct process *process,
                          const struct request *request)
{
    bool is_temporary = request->op == OP_CREATE ? decide_is_temporary(process, request)
                                                 : review_is_temporary(broker, request->target);
    if (!is_temporary)
        return NULL;
    struct command *command = process_command(process);
    AUTO_FREE char *final = scope_final_path(command, request->target);
    command_unref(command);
    struct decision decision =
        final ? decide_write(broker, process, request, final) : (struct decision){ 0 };
    return decision.by_content ? TAKE(final) : NULL;
}

/* As mktemp does. What is written to the file later is judged. Where the run may not write anyway,
 * the name must be for a file that exists, and the last such name for that file must be gone. */
static bool only_reserves_name(struct broker *broker, struct process *process,
                               const struct request *request, int content,
                               const struct content_review *review)
{
    struct stat info;
    if (request->op != OP_CREATE || !scope_is_random(request) || fstat(content, &info) < 0 ||
        info.st_size)
        return false;
    bool has_file = review->present >= 0 && !S_ISDIR(review->present_info.st_mode);
    return decide_write(broker, process, request, request->target).in_allowed ||
           (request->like_mkstemp && has_file &&
            saves_reserve(decider_saves(broker->deps.decider), review->request->target,
                          request->target));
}

void review_content(struct broker *broker, struct process *process, const struct request *request,
                    int folder, int content, struct content_review *review)
{
    AUTO_FREE char *subject = find_subject(broker, process, request);
    struct request write = *request;
    write.target = subject ?: request->target;
    review->present = openat(folder, path_name(write.target), O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (review->present >= 0)
        fstat(review->present, &review->present_info);
    write.op = review->present < 0 ? OP_CREATE : OP_MODIFY;
    write.other = NULL;
    write.no_credential = write.arriving = write.replaces = write.directory = false;
    review->request = decide_copy_request(process, &write);

    /* The rules may have changed since the file was opened. */
    decide_by_rules(broker->deps.decider, process, review->request, &review->ruling);
    if (review->ruling.decision.by_credential &&
        credentials_are_absent(broker, write.target,
                               S_ISREG(review->present_info.st_mode) ? review->present : -1,
                               &review->ruling.decision)) {
        review->request->no_credential = true;
        ruling_release(&review->ruling);
        decide_by_rules(broker->deps.decider, process, review->request, &review->ruling);
    }
    review->was_secret = review->holds_secret || review->ruling.decision.guards_reading;
    if (review->ruling.decision.verdict == VERDICT_DENY)
        return;
    if (subject && only_reserves_name(broker, process, request, content, review)) {
        ruling_allow_by_content(&review->ruling, "it is an empty temporary file");
        return;
    }
    pthread_mutex_lock(&broker->reviewer->reading);
    int result = judge(broker, process, content, review);
    pthread_mutex_unlock(&broker->reviewer->reading);
    if (result < 0) {
        review->ruling.decision.verdict = VERDICT_DENY;
        review->ruling.by = BY_DEFAULT;
        snprintf(review->ruling.reason, sizeof review->ruling.reason, "%s",
                 result == -EFBIG    ? "a guarded file may have at most 64 MB"
                 : result == -ENOKEY ? "a masked value can stay only on its own line, unchanged; "
                                       "read the file again, and leave such lines as they are"
                                     : "its new content cannot be examined");
    }
}

bool review_is_harmless(struct broker *broker, const char *path, int content)
{
    AUTO_VERSION struct version version = { 0 };
    AUTO_BUFFER struct buffer diff = { 0 }, risk = { 0 };
    const struct content_comparison comparison = { file_format_of(path), path,
                                                   &(struct buffer){ 0 }, &version.content,
                                                   &broker->reviewer->first_versions };
    pthread_mutex_lock(&broker->reviewer->reading);
    bool harmless = read_version(content, &version) == 0 &&
                    content_compare(broker, &comparison, &diff, &risk) > 0;
    pthread_mutex_unlock(&broker->reviewer->reading);
    return harmless;
}

static void remember(struct broker *broker, const char *path, int file)
{
    AUTO_VERSION struct version version = { 0 };
    pthread_mutex_lock(&broker->reviewer->reading);
    if (read_version(file, &version) == 0 && version.mode) {
        const struct known_version known = as_known(path, &version);
        known_add(broker->deps.known, &known);
    }
    pthread_mutex_unlock(&broker->reviewer->reading);
}

static void note_made(struct reviewer *reviewer, const char *path, pid_t maker)
{
    pthread_mutex_lock(&reviewer->lock);
    if (reviewer->made.count < MAX_MADE)
        free(
            hash_table_put(&reviewer->made, path, strlen(path), memory_copy(&maker, sizeof maker)));
    pthread_mutex_unlock(&reviewer->lock);
}

void review_note_made(struct broker *broker, const struct process *process, const char *path)
{
    note_made(broker->reviewer, path, process->pid);
}

void review_note_removal(struct broker *broker, const char *path, int file)
{
    if (file_format_of(path) == FORMAT_NONE)
        remember(broker, path, file);
}

/* A file in a format changes too often for each of its versions to be kept. */
void review_note_landed(struct broker *broker, const struct content_review *review,
                        const char *path, int content)
{
    const char *subject = review->request->target;
    bool approved = review->ruling.by == BY_PERSON;
    bool has_format = file_format_of(subject) != FORMAT_NONE;
    credentials_note_written(broker, path, content);
    if (approved && !review->holds_secret)
        remember(broker, subject, content);
    if ((approved || !has_format) && !review->was_secret)
        remember(broker, subject, review->present);
    if (review->was_secret && !review->holds_secret && S_ISREG(review->present_info.st_mode))
        credentials_note_edit(broker, subject, review->present, content);
    if (!text_equal(path, subject))
        note_made(broker->reviewer, path, MADE_TEMPORARY);
    else if (review->present < 0 && !review->needs_new_inode) /* a person may yet fill it in */
        note_made(broker->reviewer, path, MADE_FILE);
    if (approved && !has_format)
        note_made(broker->reviewer, subject, MADE_FILE);
}

bool review_is_replaceable(struct broker *broker, const char *path)
{
    enum file_format format = file_format_of(path);
    bool is_settings = format == FORMAT_GIT_CONFIG || format >= FORMAT_CLAUDE_STATE;
    struct reviewer *reviewer = broker->reviewer;
    pthread_mutex_lock(&reviewer->lock);
    bool made = hash_table_get(&reviewer->made, path, strlen(path));
    pthread_mutex_unlock(&reviewer->lock);
    /* husky writes that folder anew at each install. */
    return made || (format && !is_settings) || strstr(path, "/.husky/_/") ||
           known_is_tracked(broker->deps.known, path);
}

bool review_is_temporary(struct broker *broker, const char *path)
{
    struct reviewer *reviewer = broker->reviewer;
    pthread_mutex_lock(&reviewer->lock);
    const pid_t *maker = hash_table_get(&reviewer->made, path, strlen(path));
    bool temporary = maker && *maker == MADE_TEMPORARY;
    pthread_mutex_unlock(&reviewer->lock);
    return temporary;
}

static bool is_made_by(const struct reviewer *reviewer, const struct process *process,
                       const char *path, size_t length)
{
    const pid_t *maker = hash_table_get(&reviewer->made, path, length);
    return maker && *maker == process->pid;
}

size_t review_made_folder(struct broker *broker, const struct process *process, const char *path)
{
    struct reviewer *reviewer = broker->reviewer;
    size_t found = 0;
    pthread_mutex_lock(&reviewer->lock);
    for (const char *slash = path; !found && (slash = strchr(slash + 1, '/'));) {
        AUTO_FREE char *dot_git = string_format("%.*s/.git", (int)(slash - path), path);
        if (is_made_by(reviewer, process, path, (size_t)(slash - path)) ||
            is_made_by(reviewer, process, dot_git, strlen(dot_git)))
            found = (size_t)(slash - path);
    }
    pthread_mutex_unlock(&reviewer->lock);
    return found;
}
