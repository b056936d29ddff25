#include "supervisor/broker/stage/secret_values.h"

#include "share/base/io.h"
#include "supervisor/helpers/review/mask_job.h"

#include <fcntl.h>

/* Larger files are databases and dumps, and not settings that a shell reads. */
enum { MAX_SEARCHED_BYTES = 256 << 10 };

void secret_values_hide(const struct broker_deps *deps, int pinned, const struct stat *info)
{
    AUTO_BUFFER struct buffer content = { 0 };
    AUTO_STRINGS struct string_list values = { 0 };
    if (!S_ISREG(info->st_mode) || !info->st_size || info->st_size > MAX_SEARCHED_BYTES ||
        io_read_file(AT_FDCWD, fd_path(pinned).text, MAX_SEARCHED_BYTES, &content) < 0)
        return;
    mask_job_list_values(deps->launcher, &content, &values);
    audit_writer_hide(deps->writer, &values);
}
