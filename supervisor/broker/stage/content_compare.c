#include "supervisor/broker/stage/content_compare.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/resolve/resolve.h"
#include "supervisor/helpers/review/review_job.h"
#include "supervisor/known/remote_notes.h"

#include <fcntl.h>
#include <linux/openat2.h>

enum { MAX_FIRST_VERSIONS = 64, MAX_FIRST_BYTES = 1 << 20 };

static bool is_absent_or_empty(const char *folder)
{
    int fd = open_limited(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    return fd == -ENOENT || (fd >= 0 && io_take_is_empty(fd));
}

static bool is_guarded(struct broker *broker, const char *path)
{
    const struct request write = { KIND_WRITE, OP_CREATE, .target = path, .no_credential = true,
                                   .actor.kind = ACTOR_ANYONE };
    AUTO_RULING struct ruling ruling = { 0 };
    decide_by_rules(broker->deps.decider, NULL, &write, &ruling);
    return ruling.decision.sensitive;
}

/* Every hook that such a folder will ever hold is judged. It is guarded from the repository's top
 * down, so that no symlink can be put on the way to it. */
static bool is_safe_hook_folder(struct broker *broker, const char *config, const char *folder)
{
    const char *git = strstr(config, "/.git/");
    size_t top = git ? (size_t)(git - config) + 1 : 0;
    if (!git || strncmp(folder, config, top) != 0)
        return false;
    AUTO_FREE char *outermost =
        string_format("%.*s/pre-commit", (int)(top + strcspn(folder + top, "/")), folder);
    AUTO_FREE char *hook = path_join(folder, "pre-commit");
    return is_guarded(broker, outermost) && is_guarded(broker, hook) && is_absent_or_empty(folder);
}

/* NULL for the run's first change of the file. The project's git config is always kept. */
static const struct buffer *first_version(const struct project *project,
                                          const struct content_comparison *comparison)
{
    struct hash_table *versions = comparison->first_versions;
    const struct buffer *present = comparison->present;
    const char *path = comparison->path;
    AUTO_FREE char *folder = path_parent(path);
    const struct buffer *first = hash_table_get(versions, path, strlen(path));
    if (!first && present->length && present->length <= MAX_FIRST_BYTES &&
        (versions->count < MAX_FIRST_VERSIONS || text_equal(folder, project->git_common_dir))) {
        struct buffer *kept = memory_new(sizeof *kept);
        buffer_add(kept, present->data, present->length);
        hash_table_put(versions, path, strlen(path), kept);
    }
    return first;
}

/* Notes are kept for the project's repository and its submodules, and not for each scratch clone.
 */
static bool has_remote_notes(const struct project *project,
                             const struct content_comparison *comparison)
{
    return comparison->format == FORMAT_GIT_CONFIG && project->git_common_dir &&
           path_within(comparison->path, project->git_common_dir);
}

static int make_input(const struct project *project, const struct content_comparison *comparison,
                      struct buffer *input)
{
    AUTO_BUFFER struct buffer notes = { 0 };
    int result =
        has_remote_notes(project, comparison) ? remote_notes_read(project->root, &notes) : 0;
    job_add_part(input, &(char){ (char)comparison->format }, 1);
    job_add_text(input, comparison->path);
    job_add_text(input, project->workspace);
    job_add_text(input, project->git_common_dir);
    job_add_part(input, notes.data, notes.length);
    job_add_part(input, comparison->proposed->data, comparison->proposed->length);
    job_add_part(input, comparison->present->data, comparison->present->length);
    const struct buffer *first = comparison->format ? first_version(project, comparison) : NULL;
    if (first)
        job_add_part(input, first->data, first->length);
    return result;
}

int content_compare(struct broker *broker, const struct content_comparison *comparison,
                    struct buffer *diff, struct buffer *risk)
{
    const struct project *project = broker->deps.project;
    AUTO_BUFFER struct buffer input = { 0 }, output = { 0 };
    bool has_all_notes = make_input(project, comparison, &input) == 0;
    struct buffer verdict, lines, sentence, notes, folder;
    size_t offset = 0;
    int result = job_run(&review_job, broker->deps.launcher, &input, -1, &output);
    if (result < 0 || !job_next_part(&output, &offset, &verdict) ||
        !job_next_part(&output, &offset, &lines) || !job_next_part(&output, &offset, &sentence) ||
        !job_next_part(&output, &offset, &notes))
        return result ?: -EPROTO;
    bool harmless = comparison->format != FORMAT_NONE && verdict.data[0] == 1 && has_all_notes;
    while (harmless && job_next_part(&output, &offset, &folder))
        harmless = is_safe_hook_folder(broker, comparison->path, folder.data);
    if (harmless && notes.length && has_remote_notes(project, comparison))
        harmless = remote_notes_add(project->root, &notes) == 0;
    buffer_add_text(diff, lines.data);
    buffer_add_text(risk, sentence.data);
    return harmless;
}
