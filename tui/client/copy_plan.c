#include "tui/client/copy_plan.h"

#include "policies/content/plain_values.h"
#include "policies/parse/tokens.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/core/confine.h"
#include "supervisor/helpers/review/mask_job.h"

#include <fcntl.h>

enum { MAX_SETTINGS_BYTES = 1 << 20 };

struct copy_scan {
    const struct copy_side *from;
    const struct copy_side *to;
    const struct planned_copy *files;
    size_t count;
};

/* With no `file->examined` the answer is for a file that may hold anything. */
static struct decision decide_read(const struct policy *policy, const char *folder,
                                   const struct planned_copy *file, enum actor_kind actor)
{
    AUTO_FREE char *path = path_join(folder, file->path);
    return policy_decide(
        policy, &(struct request){
                    KIND_READ, OP_READ, .target = path, .maskable = file->credentials,
                    .no_credential = file->examined && !file->credentials, .actor.kind = actor });
}

static struct decision decide_for_all(const struct copy_side *side, const struct planned_copy *file)
{
    return decide_read(side->policy, side->folder, file, ACTOR_EVERYONE);
}

static bool shows_content(struct decision decision)
{
    return decision.verdict == VERDICT_ALLOW && !decision.masked;
}

static bool is_users_guard(struct decision decision)
{
    return decision.verdict == VERDICT_ASK && !decision.by_content;
}

static bool is_guarded(const struct copy_side *from, const struct copy_side *to,
                       const struct planned_copy *file)
{
    return !shows_content(decide_for_all(from, file)) || !shows_content(decide_for_all(to, file));
}

/* A folder may hold build output and installed packages, which masking would only damage. */
static bool may_be_settings(const struct planned_copy *file)
{
    const char *ending = strrchr(path_name(file->path), '.');
    bool in_package = strstr(file->path, "node_modules/") || strstr(file->path, "site-packages/");
    return file->named ? file->info.size <= MAX_MASKED_BYTES
                       : ending && !in_package && file->info.size <= MAX_SETTINGS_BYTES &&
                             value_is_one_of(ending + 1, "json yml yaml toml ini cfg conf config "
                                                         "properties xml local");
}

static bool read_file(const char *folder, const struct planned_copy *file, struct buffer *content)
{
    AUTO_FREE char *path = path_join(folder, file->path);
    struct file_stat info;
    AUTO_FD int pinned = nofollow_pin(path, &info);
    return pinned >= 0 && S_ISREG(info.mode) &&
           io_read_file(AT_FDCWD, fd_path(pinned).text, MAX_MASKED_BYTES, content) == 0;
}

/* The job is a copy of this process, so it can use the pointers in its input. For each file that it
 * has examined, the output has its index and count of credentials, and then its masked content. */
static void examine_files(const struct buffer *input, int fd, struct buffer *output)
{
    struct copy_scan scan;
    memcpy(&scan, input->data, sizeof scan);
    for (size_t i = 0; i < scan.count; i++) {
        const struct planned_copy *file = &scan.files[i];
        if (file->left_out || !S_ISREG(file->info.mode))
            continue;
        bool guarded = is_guarded(scan.from, scan.to, file);
        AUTO_BUFFER struct buffer content = { 0 }, masked = { 0 };
        if (!(guarded || may_be_settings(file)) || !read_file(scan.from->folder, file, &content))
            continue;
        /* A guarded binary file is taken for a key, and any other for a database or the like. */
        if (!guarded && strlen(buffer_text(&content)) < content.length)
            continue;
        AUTO_FREE char *copy = path_join(scan.to->folder, file->path);
        size_t found[] = { i, content.length ? masked_make(copy, &content, &masked) : 0 };
        job_add_part(output, found, sizeof found);
        job_add_part(output, masked.data, found[1] ? masked.length : 0);
    }
}

static int confine_scan(const struct buffer *input, int fd, struct error *error)
{
    return confine_reader(error);
}

static const struct job_spec scan_job = {
    .process_name = "gatehouse-mask",
    .max_output = (size_t)16 * MAX_MASKED_BYTES,
    .timeout_ms = 120 * 1000,
    .confine = confine_scan,
    .run = examine_files,
};

static int examine(const struct copy_side *from, const struct copy_side *to,
                   struct planned_copy *files, size_t count, struct error *error)
{
    struct copy_scan scan = { from, to, files, count };
    AUTO_BUFFER struct buffer output = { 0 };
    struct forked_job job =
        job_fork(&scan_job, &(struct buffer){ .data = (char *)&scan, .length = sizeof scan });
    int result = job_collect(&job, &output, error);
    if (result < 0)
        return error_prefix(error, result, "cannot look for credentials in the files to copy");
    struct buffer head, masked;
    size_t offset = 0, found[2];
    while (job_next_part(&output, &offset, &head) && head.length == sizeof found &&
           job_next_part(&output, &offset, &masked)) {
        memcpy(found, head.data, sizeof found);
        if (found[0] >= count)
            break;
        files[found[0]].examined = true;
        files[found[0]].credentials = found[1];
        buffer_add(&files[found[0]].masked, masked.data, masked.length);
    }
    return 0;
}

static const char *find_obstacle(const struct copy_side *from, const struct copy_side *to,
                                 const struct planned_copy *file)
{
    struct decision source = decide_for_all(from, file), copy = decide_for_all(to, file);
    if (source.verdict == VERDICT_DENY || copy.verdict == VERDICT_DENY)
        return "a rule denies reading it";
    if (is_users_guard(source) && !is_users_guard(copy))
        return "an `ask` rule guards it, and would not guard the copy";
    return NULL;
}

static void add_line(struct string_list *lines, const char *verdict, const struct copy_side *side,
                     const struct planned_copy *file)
{
    AUTO_FREE char *path = path_join(side->folder, file->path);
    struct buffer line = { 0 };
    buffer_add_format(&line, "%s read ", verdict);
    token_quote(&line, path);
    string_list_give(lines, buffer_take(&line));
}

/* The side's policy with a `mask` line for each file that holds a credential. In it, only a rule
 * for that very file shows the content, and not the one that allows the whole workspace. */
static int build_masking(const struct copy_side *side, const struct planned_copy *files,
                         size_t count, struct policy **policy, struct error *error)
{
    AUTO_STRINGS struct string_list lines = { 0 };
    for (size_t i = 0; i < count; i++)
        if (files[i].credentials)
            add_line(&lines, "mask", side, &files[i]);
    if (lines.count)
        return rulebook_policy_with(side->rulebook, side->audit, 0, &lines, policy, error);
    *policy = policy_ref(side->policy);
    return 0;
}

static void plan_examined(const struct copy_side *from, const struct copy_side *to,
                          struct policy *const masking[2], struct planned_copy *file,
                          struct string_list *lines)
{
    struct decision copy = decide_for_all(to, file);
    bool for_all = shows_content(decide_read(masking[0], from->folder, file, ACTOR_EVERYONE));
    bool for_some = shows_content(decide_read(masking[0], from->folder, file, ACTOR_ANYONE)) &&
                    shows_content(decide_read(masking[1], to->folder, file, ACTOR_ANYONE));
    /* The broker masks such a file itself, and gives its credentials to their hosts. */
    bool broker_masks = copy.masked && copy.rule->shipped;
    file->is_masked = file->credentials && !for_all && !for_some && !broker_masks;
    if (is_users_guard(copy))
        return;
    if (for_all && !shows_content(copy))
        add_line(lines, "allow", to, file);
    else if (!for_all && (copy.verdict == VERDICT_ASK ||
                          (file->credentials && !file->is_masked && !copy.masked)))
        add_line(lines, "mask", to, file);
}

int copy_plan(const struct copy_side *from, const struct copy_side *to, struct planned_copy *files,
              size_t count, struct string_list *lines, struct error *error)
{
    for (size_t i = 0; i < count; i++)
        files[i].left_out = files[i].left_out ?: find_obstacle(from, to, &files[i]);
    AUTO_POLICY struct policy *at_source = NULL;
    AUTO_POLICY struct policy *at_copy = NULL;
    int result = examine(from, to, files, count, error)
                     ?: build_masking(from, files, count, &at_source, error)
                     ?: build_masking(to, files, count, &at_copy, error);
    for (struct planned_copy *file = files; result == 0 && file < files + count; file++) {
        if (file->left_out || !S_ISREG(file->info.mode))
            continue;
        if (file->examined)
            plan_examined(from, to, (struct policy *[]){ at_source, at_copy }, file, lines);
        else if (!shows_content(decide_for_all(from, file)))
            file->left_out = "it is guarded, and too large or unreadable to be masked";
    }
    return result;
}
