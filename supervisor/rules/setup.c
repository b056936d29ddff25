#include "supervisor/rules/setup_internal.h"

#include "policies/parse/tokens.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

bool scan_next_record(const struct buffer *records, size_t *offset, struct scan_record *record)
{
    struct buffer type, path;
    if (!job_next_part(records, offset, &type) || !job_next_part(records, offset, &path) ||
        !job_next_part(records, offset, &record->more))
        return false;
    record->type = (enum setup_record)type.data[0];
    record->path = path.data;
    return true;
}

bool setup_next_record(const struct setup *setup, size_t *offset, struct scan_record *record)
{
    return scan_next_record(&setup->records, offset, record);
}

bool setup_add_line(struct setup *setup, const struct line *like, const char *start,
                    const char *path, const char *end)
{
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_add_text(&text, start);
    token_quote_path(&text, path, setup->place.home);
    buffer_add_text(&text, end);
    AUTO_FREE char *origin = path_abbreviate(like->origin, setup->place.home);
    AUTO_FREE char *safe_origin = text_safe(origin);
    struct line line = *like;
    line.text = text.data;
    line.origin = safe_origin;
    line.layer = LAYER_BASE;
    line.shipped = true;

    pthread_mutex_lock(&setup->lock);
    bool is_new = !hash_table_put(&setup->added, text.data, text.length, setup);
    if (is_new)
        lines_add(&setup->new_lines, &line);
    pthread_mutex_unlock(&setup->lock);
    return is_new;
}

bool setup_add_guards(struct setup *setup, const struct buffer *records)
{
    struct line like = { .origin = "your set-up" };
    struct scan_record record;
    bool added = false;
    for (size_t offset = 0; scan_next_record(records, &offset, &record);) {
        /* As an untrusted line, a project's guard cannot turn a refusal into a question. */
        if (record.type == RECORD_USERS_FILE || record.type == RECORD_PROJECTS_FILE)
            like = (struct line){ .origin = record.path,
                                  .untrusted = record.type == RECORD_PROJECTS_FILE };
        if (record.type == RECORD_GUARD)
            added |= setup_add_line(setup, &like, "ask write ", record.path, record.more.data);
    }
    return added;
}

/* A later scan need not be complete, since the guards of the first stay. */
static int check_complete(const struct setup *setup, struct error *error)
{
    struct scan_record record;
    for (size_t offset = 0; setup_next_record(setup, &offset, &record);) {
        if (record.type == RECORD_TOO_LARGE)
            return error_message(error, EFBIG,
                                 "%s is over %d MB, too large to find the scripts that it names",
                                 record.path, MAX_SETUP_FILE_MB);
        if (record.type == RECORD_CLOSED)
            return error_message(error, EACCES,
                                 "cannot read %s to find the scripts that it names; "
                                 "`chmod u+rX` on it or its folder gives the right back",
                                 record.path);
    }
    return 0;
}

struct setup *setup_start(const struct project *project)
{
    struct setup *setup = memory_new(sizeof *setup);
    pthread_mutex_init(&setup->lock, NULL);
    setup->cwd = getcwd(NULL, 0);
    bool in_workspace = setup->cwd && path_within(setup->cwd, project->workspace);
    setup->place = (struct setup_place){ project->home, project->workspace, project->root,
                                         project->git_common_dir,
                                         .cwd = in_workspace ? setup->cwd : project->workspace };
    setup_job_input(&setup->place, &setup->input);
    setup->first_scan = job_fork(&setup_job, &setup->input);
    return setup;
}

int setup_finish(struct setup *setup, const struct policy *policy, struct error *error)
{
    int result = job_collect(&setup->first_scan, &setup->records, error);
    if (result < 0)
        return error_prefix(error, result, "cannot scan the settings of git, shells and agents");
    setup_add_guards(setup, &setup->records);
    setup_add_reads(setup, policy);
    return check_complete(setup, error);
}

void setup_free(struct setup *setup)
{
    if (!setup)
        return;
    struct error ignored;
    job_collect(&setup->first_scan, NULL, &ignored);
    buffer_release(&setup->input);
    buffer_release(&setup->records);
    lines_release(&setup->new_lines);
    hash_table_release(&setup->added, NULL);
    policy_release(&setup->before_proposals);
    pthread_mutex_destroy(&setup->lock);
    free(setup->cwd);
    free(setup);
}

bool setup_needs_git_settings(const struct setup *setup)
{
    struct scan_record record;
    for (size_t offset = 0; setup_next_record(setup, &offset, &record);)
        if (record.type == RECORD_ASK_GIT)
            return true;
    return false;
}

bool setup_take_lines(struct setup *setup, struct lines *lines)
{
    pthread_mutex_lock(&setup->lock);
    bool any = setup->new_lines.count;
    lines_add_all(lines, &setup->new_lines);
    lines_release(&setup->new_lines);
    pthread_mutex_unlock(&setup->lock);
    return any;
}

static bool has_changed(const struct setup *setup)
{
    struct scan_record record;
    for (size_t offset = 0; setup_next_record(setup, &offset, &record);) {
        if (record.type != RECORD_SCANNED)
            continue;
        struct file_stamp stamp = file_stamp_of(record.path);
        if (record.more.length != sizeof stamp ||
            memcmp(record.more.data, &stamp, sizeof stamp) != 0)
            return true;
    }
    return false;
}

int setup_rescan(struct setup *setup, struct launcher *launcher, struct error *error)
{
    if (!has_changed(setup))
        return 0;
    struct buffer records = { 0 };
    int result = job_run(&setup_job, launcher, &setup->input, -1, &records);
    if (result < 0) {
        buffer_release(&records);
        return error_errno(error, result, "cannot scan the changed settings");
    }
    buffer_release(&setup->records);
    setup->records = records;
    return setup_add_guards(setup, &setup->records);
}
