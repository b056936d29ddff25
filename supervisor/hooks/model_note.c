#include "supervisor/hooks/model_note.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/helpers/git/deleted_job.h"
#include "supervisor/known/repository.h"

#include <sys/stat.h>

enum { MAX_NAMED = 5, MAX_NAME_BYTES = 200 };

static void add_refusals(struct buffer *note, const struct step_damage *damage)
{
    for (size_t i = 0; i < damage->refusals.count; i++)
        buffer_add_format(note, "%s%s", i ? "; " : "gatehouse refused ", damage->refusals.items[i]);
    if (damage->refusals.count)
        buffer_add_text(note, damage->more_refusals ? "; and more." : ".");
}

static void add_if_readable(const struct known_deps *deps, const char *folder, struct buffer *list)
{
    if (folder && deps->rules_allow(KIND_READ, folder, deps->data))
        buffer_add(list, folder, strlen(folder) + 1);
}

/* Appends a byte for each file, as deleted_job.h says; or nothing if git cannot tell. */
static void ask_git(const struct known_deps *deps, const struct destroyed_file *const *files,
                    size_t count, struct buffer *lost)
{
    const char *workspace = deps->project->workspace;
    AUTO_FREE char *common_dir = NULL;
    AUTO_FREE char *top = repository_find_above(workspace, &common_dir);
    AUTO_FREE char *program = top ? repository_find_git(deps) : NULL;
    for (size_t i = 0; !top && i < count; i++)
        buffer_add_byte(lost, 1);
    if (!program)
        return;
    AUTO_BUFFER struct buffer readable = { 0 }, input = { 0 };
    add_if_readable(deps, workspace, &readable);
    add_if_readable(deps, top, &readable);
    add_if_readable(deps, common_dir, &readable);
    job_add_text(&input, program);
    job_add_part(&input, readable.data, readable.length);
    job_add_text(&input, workspace);
    for (size_t i = 0; i < count; i++) {
        job_add_text(&input, files[i]->path + strlen(workspace) + 1);
        job_add_part(&input, &files[i]->modified, sizeof files[i]->modified);
    }
    job_run(&deleted_job, deps->launcher, &input, -1, lost);
}

static void add_lost_files(struct buffer *note, const struct known_deps *deps,
                           const struct step_damage *damage)
{
    const struct destroyed_file *gone[MAX_DESTROYED_FILES];
    size_t count = 0;
    struct stat info;
    for (size_t i = 0; i < damage->destroyed_count; i++)
        if (damage->destroyed[i].overwritten || lstat(damage->destroyed[i].path, &info) < 0)
            gone[count++] = &damage->destroyed[i];
    AUTO_BUFFER struct buffer lost = { 0 }, names = { 0 };
    if (count)
        ask_git(deps, gone, count, &lost);
    size_t lost_count = 0, overwritten = 0;
    for (size_t i = 0; i < count && i < lost.length; i++) {
        overwritten += lost.data[i] && gone[i]->overwritten;
        if (!lost.data[i] || ++lost_count > MAX_NAMED)
            continue;
        const char *name = gone[i]->path + strlen(deps->project->workspace) + 1;
        buffer_add_text(&names, lost_count > 1 ? ", " : "");
        text_add_safe(&names, name, strnlen(name, MAX_NAME_BYTES), false);
    }
    if (!lost_count)
        return;
    const char *how = !overwritten                ? "deleted"
                      : overwritten == lost_count ? "overwritten"
                                                  : "deleted or overwritten";
    buffer_add_format(note, "%sgatehouse saw %s%zu file%s %s whose content git does not have: %s%s",
                      note->length ? "\n" : "",
                      damage->destroyed_count == MAX_DESTROYED_FILES ? "at least " : "", lost_count,
                      lost_count == 1 ? "" : "s", how, names.data,
                      lost_count > MAX_NAMED ? ", ..." : ".");
    buffer_add_text(note, " If that was not meant, tell the user.");
}

char *model_note_compose(const struct known_deps *deps, const struct step_damage *damage)
{
    struct buffer note = { 0 };
    add_refusals(&note, damage);
    add_lost_files(&note, deps, damage);
    return note.data;
}
