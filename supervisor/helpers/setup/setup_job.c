#include "supervisor/helpers/setup/setup_job.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/core/confine.h"
#include "supervisor/helpers/setup/setup_scan.h"

void setup_job_input(const struct setup_place *place, struct buffer *input)
{
    const char *const paths[] = { place->home, place->workspace, place->root, place->git_common_dir,
                                  place->cwd };
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        job_add_text(input, paths[i]);
    for (char **variable = environ; variable && *variable; variable++)
        if (text_starts(strchrnul(*variable, '='), "=/") || text_starts(*variable, "USER="))
            job_add_text(input, *variable);
}

/* An empty part ends the variables. */
void setup_job_propose(const struct setup_proposal *proposal, struct buffer *input)
{
    job_add_text(input, "");
    job_add_text(input, proposal->path);
    job_add_part(input, proposal->content->data, proposal->content->length);
    job_add_text(input, proposal->symlink ? "symlink" : "");
}

static int confine(const struct buffer *input, int fd, struct error *error)
{

    return confine_reader(error);
}

static void scan(const struct buffer *input, int fd, struct buffer *output)
{
    struct setup_place place = { 0 };
    const char **paths[] = { &place.home, &place.workspace, &place.root, &place.git_common_dir,
                             &place.cwd };
    struct buffer part;
    size_t offset = 0;
    for (size_t i = 0; i < COUNT_OF(paths) && job_next_part(input, &offset, &part); i++)
        *paths[i] = part.length ? part.data : NULL;
    while (job_next_part(input, &offset, &part) && part.length)
        putenv(part.data);
    struct buffer path, content;
    struct setup_proposal proposal;
    if (job_next_part(input, &offset, &path) && job_next_part(input, &offset, &content) &&
        job_next_part(input, &offset, &part)) {
        proposal = (struct setup_proposal){ path.data, &content, part.length };
        place.proposal = &proposal;
    }
    struct setup_scan setup = { .place = &place, .output = output };
    setup_scan_git(&setup);
    setup_scan_agents(&setup);
    setup_scan_shells(&setup);
    setup_scan_credentials(&setup);
}

const struct job_spec setup_job = {
    .process_name = "gatehouse-scan",
    .title = "settings",
    .consequence = "the run cannot go on without the guards that it finds",
    .max_output = 4 << 20,
    .timeout_ms = 20 * 1000,
    .confine = confine,
    .run = scan,
};
