/* A package manager's files from before and after a run, as the package job compares them. */
#include "share/base/memory.h"
#include "supervisor/helpers/review/package_job.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const paths[] = { "/var/lib/dpkg/status", "/lib/apk/db/installed",
                                         "/usr/lib/node_modules/@a/b/package.json",
                                         "/usr/site-packages/a-1.dist-info/METADATA" };
    const struct buffer first = { (char *)data, .length = size / 2 };
    const struct buffer whole = { (char *)data, .length = size };
    AUTO_BUFFER struct buffer same = { 0 }, different = { 0 }, output = { 0 };
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        package_job_add_file(&same, paths[i], &whole, &whole);
        package_job_add_file(&different, paths[i], &first, &whole);
    }
    package_job_compare(&same, &output);
    assert(!output.length);
    package_job_compare(&different, &output);
    struct buffer part;
    size_t count = 0;
    for (size_t offset = 0; job_next_part(&output, &offset, &part); count++)
        assert(part.length <= 200);
    assert(count % 4 == 0);
    return 0;
}
