#include "share/base/embedded.h"

#include "share/base/text.h"

const struct embedded_file *embedded_find(const char *ending)
{
    const struct embedded_file *file = embedded_files;
    while (!text_ends(file->path, ending))
        file++;
    return file;
}
