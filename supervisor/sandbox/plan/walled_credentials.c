#include "supervisor/sandbox/plan/walled_credentials.h"

#include "policies/policy.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/helpers/git/git_id.h"
#include "supervisor/helpers/review/mask_job.h"
#include "supervisor/sandbox/plan/mount_plan.h"

#include <fcntl.h>
#include <sys/stat.h>

static bool rules_allow(enum kind kind, const char *path, void *policy)
{
    return kind == KIND_READ && policy_allows_read(policy, path);
}

static struct known_versions *known_of(struct walled_deps *deps)
{
    if (!deps->known)
        deps->known = known_versions_new(&(struct known_deps){ NULL, deps->notices, deps->project,
                                                               rules_allow, (void *)deps->policy });
    return deps->known;
}

static bool is_replaced(const struct plan *plan, const char *path)
{
    for (size_t i = 0; i < plan->replacement_count; i++)
        if (text_equal(plan->replacements[i].path, path))
            return true;
    return false;
}

/* For both of git's hashes, and also with CRLF as LF, as git may store it. */
static void add_object_names(struct plan *plan, const char *path, const struct buffer *masked)
{
    AUTO_BUFFER struct buffer converted = { 0 };
    for (size_t i = 0; i < masked->length; i++)
        if (!text_starts(masked->data + i, "\r\n"))
            buffer_add_byte(&converted, masked->data[i]);
    const struct git_id ids[] = {
        git_id_of(GIT_SHA1_SIZE, "blob", masked),
        git_id_of(GIT_SHA1_SIZE, "blob", &converted),
        git_id_of(GIT_SHA256_SIZE, "blob", masked),
        git_id_of(GIT_SHA256_SIZE, "blob", &converted),
    };
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        const struct hex_digest id = git_id_hex(&ids[i]);
        string_list_give(&plan->masked_objects, string_format("/%.2s/%s", id.text, id.text + 2));
        string_list_add(&plan->masked_object_files, path);
    }
}

bool walled_credentials_show(struct walled_deps *deps, const char *path, struct plan *plan)
{
    struct request read = { KIND_READ, OP_READ, .target = path };
    struct decision guard = policy_decide(deps->policy, &read);
    bool if_committed =
        guard.by_content && !guard.only_masks && path_within(path, deps->project->workspace);
    if (!guard.by_credential && !if_committed)
        return false;
    struct stat info;
    AUTO_FD int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &info) < 0 || !S_ISREG(info.st_mode))
        return fd < 0 && errno == ENOENT && guard.by_credential;

    AUTO_MASKED_FILE struct masked_file file = { 0 };
    AUTO_BUFFER struct buffer content = { 0 };
    if (guard.by_credential &&
        (io_read_file(AT_FDCWD, fd_path(fd).text, MAX_MASKED_BYTES, &content) < 0 ||
         mask_job_mask(NULL, path, &(struct masked_version){ .content = content }, &file) < 0))
        return false;
    read.maskable = file.credentials;
    read.no_credential = guard.by_credential && !file.credentials;
    struct decision decision = policy_decide(deps->policy, &read);
    /* Git would commit the masked copy, so a tracked file is either as committed or closed. */
    if (decision.masked && path_within(path, deps->project->workspace) &&
        known_is_tracked(known_of(deps), path))
        return guard.by_content && known_is_committed(known_of(deps), path, fd, true);
    if (decision.masked && !is_replaced(plan, path)) {
        AUTO_FREE char *text = masked_file_describe(&file, path);
        notices_announce(deps->notices, "masked", text);
        plan_add_replacement(plan, path, file.content.data);
        if (path_within(path, deps->project->workspace))
            add_object_names(plan, path, &file.content);
    }
    return decision.verdict == VERDICT_ALLOW ||
           (if_committed && file.credentials && known_was_written(known_of(deps), path, fd)) ||
           (if_committed && known_is_committed(known_of(deps), path, fd, file.credentials));
}
