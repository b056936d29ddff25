#include "supervisor/helpers/git/git_job.h"

#include "share/base/memory.h"
#include "share/base/units.h"
#include "supervisor/helpers/git/git_confine.h"
#include "supervisor/helpers/git/git_folder.h"
#include "supervisor/helpers/git/new_commits.h"
#include "supervisor/helpers/git/version_search.h"

#include <string.h>

struct git_job_input {
    struct git_job_request request;
    struct buffer parts[GIT_PART_COUNT];
};

static struct git_job_input split_input(const struct buffer *bytes)
{
    struct git_job_input input = { 0 };
    size_t offset = 0;
    for (size_t i = 0; i < GIT_PART_COUNT; i++)
        if (!job_next_part(bytes, &offset, &input.parts[i]))
            abort();
    memcpy(&input.request, input.parts[GIT_PART_REQUEST].data, sizeof input.request);
    return input;
}

static int confine(const struct buffer *bytes, int folder, struct error *error)
{
    struct git_job_input input = split_input(bytes);
    enum git_job_op op = input.request.op;
    AUTO_FD int ruleset = fchdir(folder) < 0 ? -errno : git_confine_begin();
    git_confine_grant(ruleset, ".");
    if (op != GIT_LIST_TIPS) {
        git_confine_grant_program(ruleset, input.parts[GIT_PART_PROGRAM].data);
        git_confine_grant(ruleset, input.parts[GIT_PART_EMPTY_SHA1].data);
        git_confine_grant(ruleset, input.parts[GIT_PART_EMPTY_SHA256].data);
    }
    /* A run can name any repository as an alternate. A walk follows only ids, and checks them, so
     * it does not matter where its objects lie. GIT_HAS_BLOB must not find a blob that the run
     * cannot read, and so gets no alternates. */
    if (op == GIT_FIND_NEW || op == GIT_FIND_VERSIONS)
        git_confine_grant_alternates(ruleset);
    return git_confine_apply(ruleset, error);
}

static bool find_versions(struct git_objects *objects, const struct git_job_input *input,
                          struct buffer *versions)
{
    const struct buffer *parts = input->parts;
    const struct commit_trust trust = { parts[GIT_PART_OLD_TIPS], parts[GIT_PART_UNTRUSTED],
                                        parts[GIT_PART_BARRIERS] };
    const struct git_id *wanted = input->request.wanted.size ? &input->request.wanted : NULL;
    AUTO_STRINGS struct string_list paths = { 0 };
    string_list_add_block(&paths, parts[GIT_PART_SUBJECT].data, parts[GIT_PART_SUBJECT].length);
    return version_search(objects, &parts[GIT_PART_TIPS], &trust, &paths, wanted, versions);
}

static bool has_blob(struct git_objects *objects, const struct buffer *blob)
{
    AUTO_BUFFER struct buffer content = { 0 };
    struct git_id id = git_id_of(objects->id_size, "blob", blob);
    return git_objects_read(objects, &id, &content) == GIT_BLOB && content.length == blob->length &&
           memcmp(content.data, blob->data, blob->length) == 0;
}

static struct git_job_reply serve(const struct git_job_input *input, struct buffer *first,
                                  struct buffer *second)
{
    const struct buffer *parts = input->parts;
    enum git_job_op op = input->request.op;
    if (op == GIT_LIST_TIPS)
        return (struct git_job_reply){ .result = git_folder_list_tips(parts[GIT_PART_SUBJECT].data,
                                                                      first) };

    size_t id_size = git_folder_id_size();
    struct git_objects objects = {
        .program = parts[GIT_PART_PROGRAM].data,
        .empty_repository =
            parts[id_size == GIT_SHA1_SIZE ? GIT_PART_EMPTY_SHA1 : GIT_PART_EMPTY_SHA256].data,
        .id_size = id_size,
        .deadline_ms = clock_steady_ms() + input->request.time_ms,
    };
    struct git_job_reply reply = { .result = git_objects_start(&objects) };
    if (reply.result < 0)
        return reply;
    if (op == GIT_FIND_NEW)
        new_commits_find(&objects, &parts[GIT_PART_TIPS], &parts[GIT_PART_OLD_TIPS],
                         &parts[GIT_PART_BARRIERS], first, second);
    else if (op == GIT_FIND_VERSIONS)
        reply.yes = find_versions(&objects, input, first);
    else
        reply.yes = has_blob(&objects, &parts[GIT_PART_SUBJECT]);
    return reply;
}

static void run(const struct buffer *bytes, int folder, struct buffer *output)
{
    struct git_job_input input = split_input(bytes);
    AUTO_BUFFER struct buffer first = { 0 }, second = { 0 };
    struct git_job_reply reply = serve(&input, &first, &second);
    job_add_part(output, &reply, sizeof reply);
    job_add_part(output, first.data, first.length);
    job_add_part(output, second.data, second.length);
}

const struct job_spec git_job = {
    .process_name = "gatehouse-git",
    .title = "git",
    .consequence = "committed versions of guarded files may be asked about",
    .max_output = 2 * GIT_MAX_TIPS * sizeof(struct git_id),
    .timeout_ms = 10000,
    .confine = confine,
    .run = run,
};
