/* From its lowest address the stack has argc, the pointers to the arguments and to the variables,
 * each list ending with NULL, and the auxiliary vector, ending with AT_NULL. Then come the strings.
 */
#include "supervisor/process/initial_stack.h"

#include "share/base/memory.h"
#include "supervisor/process/procfs.h"

#include <elf.h>
#include <string.h>
#include <sys/uio.h>

static void edit_strings(char *entry, const char *end, variable_editor *edit, const void *data)
{
    for (size_t length; entry < end; entry += length + 1) {
        length = strlen(entry);
        if (!edit(entry, data))
            memset(entry, 0, length);
    }
}

/* A program finds the auxiliary vector just past the variables' NULL, so that moves down too. */
static void drop_empty_entries(uint64_t *words, const struct stack_layout *layout)
{
    size_t count = (layout->environment - layout->start) / sizeof *words;
    size_t from = words[0] < count ? words[0] + 2 : count;
    size_t to = from;
    for (; from < count && words[from] >= layout->environment && words[from] < layout->end; from++)
        if (((const char *)words)[words[from] - layout->start])
            words[to++] = words[from];
    size_t last = from + 1;
    while (last + 1 < count && words[last] != AT_NULL)
        last += 2;
    if (last + 1 < count)
        memmove(&words[to], &words[from], (last + 2 - from) * sizeof *words);
}

int initial_stack_edit_environment(pid_t process, variable_editor *edit, const void *data)
{
    struct stack_layout layout;
    if (!procfs_stack_layout(process, &layout))
        return -ESRCH;
    size_t size = layout.end - layout.start;
    AUTO_FREE uint64_t *words = memory_new(size + 1);
    struct iovec local = { words, size };
    struct iovec remote = { (void *)layout.start, size };
    if (process_vm_readv(process, &local, 1, &remote, 1, 0) != (ssize_t)size)
        return -EFAULT;
    char *bytes = (char *)words;
    edit_strings(bytes + (layout.environment - layout.start), bytes + size, edit, data);
    drop_empty_entries(words, &layout);
    return process_vm_writev(process, &local, 1, &remote, 1, 0) == (ssize_t)size ? 0 : -EFAULT;
}
