#include "tui/image/image_system.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/system/system_store.h"
#include "tui/image/image_fetch.h"
#include "tui/image/image_tree.h"
#include "tui/image/image_user.h"
#include "tui/image/image_variables.h"

#include <fcntl.h>
#include <sys/stat.h>

#ifdef __x86_64__
#define OWN_ARCHITECTURE "amd64"
#else
#define OWN_ARCHITECTURE "arm64"
#endif

int image_system_accept(struct image_job *job)
{
    const char *system = json_get_name(job->settings, "os") ?: "linux";
    const char *architecture = json_get_name(job->settings, "architecture") ?: OWN_ARCHITECTURE;
    if (!text_equal(system, "linux") || !text_equal(architecture, OWN_ARCHITECTURE))
        return error_message(job->error, ENOEXEC,
                             "the image is for %.20s/%.20s, and this machine is "
                             "linux/" OWN_ARCHITECTURE,
                             system, architecture);
    return image_tree_sanitise(job) ?: image_variables_read(job);
}

static int move_into_draft(struct image_job *job, const struct system_draft *draft)
{
    int result = rename(job->tree, draft->tree) < 0 ? -errno : io_remove_tree(AT_FDCWD, job->work);
    return result < 0 ? error_errno(job->error, result, "cannot store the image") : 0;
}

int image_system_make(const struct project *project, const char *name, const char *description,
                      int (*fill)(struct image_job *job, void *data), void *data,
                      struct error *error)
{
    AUTO_SYSTEM_DRAFT struct system_draft draft = { 0 };
    int result = system_begin_create(name, project->root, &draft, error);
    if (result < 0)
        return result;
    AUTO_FREE char *work = path_join(draft.folder, "unpacking");
    AUTO_FREE char *tree = path_join(work, IMAGE_TREE);
    struct image_job job = { project, name, work, tree, .error = error };
    result = mkdir(work, S_IRWXU) < 0 ? error_errno(error, errno, "cannot make %s", work)
                                      : fill(&job, data);
    if (result == 0)
        result = image_variables_write(&job);
    if (result == 0) {
        result =
            move_into_draft(&job, &draft)
                ?: system_finish_create(&draft, SYSTEM_BASE_IMAGE, description, &job.policy, error);
    }
    json_release(&job.settings);
    string_list_release(&job.values);
    string_list_release(&job.words);
    string_list_release(&job.policy);
    return result < 0 ? error_prefix(error, result, "no system was made from %s", description) : 0;
}

static int fill_from_source(struct image_job *job, void *source)
{
    int result = image_fetch(job, source) ?: image_system_accept(job);
    AUTO_FREE char *home = result == 0 ? image_user_home(job, NULL) : NULL;
    return result ?: image_user_add_tools(job, home);
}

int image_system_create(const struct project *project, const char *name, const char *from,
                        struct error *error)
{
    AUTO_IMAGE_SOURCE struct image_source source = { 0 };
    return image_source_parse(from, &source, error)
               ?: image_system_make(project, name, from, fill_from_source, &source, error);
}
