/* scan_credentials.c - which files of settings hold a credential that belongs to a host. */
#include "supervisor/helpers/setup/setup_scan.h"

#include "policies/content/masked.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"

#include <fcntl.h>

static const char *const files_in_home[] = {
    ".npmrc",
    ".netrc",
    ".git-credentials",
    ".config/git/credentials",
    ".config/gh/hosts.yml",
    ".config/pip/pip.conf",
    ".pip/pip.conf",
    ".config/uv/uv.toml",
    ".config/pnpm/rc",
    ".config/go/env",
};

void setup_find_credentials(struct setup_scan *setup, const char *path, const struct buffer *text)
{
    if (text->length > MAX_CREDENTIAL_FILE)
        return;
    struct masked_credential *found;
    size_t count = masked_list(path, text, &found);
    bool any = false;
    for (size_t i = 0; i < count; i++)
        any |= found[i].host.name != NULL;
    masked_list_free(found, count);
    if (!any)
        return;
    job_add_part(setup->output, &(char){ RECORD_CREDENTIALS }, 1);
    job_add_text(setup->output, path);
    job_add_text(setup->output, "");
}

static void scan_file(struct setup_scan *setup, const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    AUTO_BUFFER struct buffer text = { 0 };
    if (fd >= 0 && io_read_all(fd, MAX_CREDENTIAL_FILE, &text) == 0)
        setup_find_credentials(setup, path, &text);
}

void setup_scan_credentials(struct setup_scan *setup)
{
    for (size_t i = 0; i < COUNT_OF(files_in_home); i++)
        scan_file(setup, setup->place->home, files_in_home[i]);
    scan_file(setup, setup->place->workspace, ".npmrc");
}
