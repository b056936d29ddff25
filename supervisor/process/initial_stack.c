/* From its lowest address the stack has argc, the pointers to the arguments and to the variables,
 * each list ending with NULL, and the auxiliary vector, ending with AT_NULL. Then come the strings.
 */
#include "supervisor/process/initial_stack.h"

#include "share/base/memory.h"
#include "supervisor/process/procfs.h"

#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

enum { STACK_ALIGNMENT = 16 };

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

/* With a NUL after it, or NULL. The caller frees it. */
static uint64_t *read_stack(pid_t process, struct stack_layout *layout)
{
    if (!procfs_stack_layout(process, layout))
        return NULL;
    size_t size = layout->end - layout->start;
    AUTO_FREE uint64_t *words = memory_new(size + 1);
    struct iovec local = { words, size };
    struct iovec remote = { (void *)layout->start, size };
    return process_vm_readv(process, &local, 1, &remote, 1, 0) == (ssize_t)size ? TAKE(words)
                                                                                : NULL;
}

int initial_stack_edit_environment(pid_t process, variable_editor *edit, const void *data)
{
    struct stack_layout layout;
    AUTO_FREE uint64_t *words = read_stack(process, &layout);
    if (!words)
        return -EFAULT;
    size_t size = layout.end - layout.start;
    struct iovec local = { words, size };
    struct iovec remote = { (void *)layout.start, size };
    char *bytes = (char *)words;
    edit_strings(bytes + (layout.environment - layout.start), bytes + size, edit, data);
    drop_empty_entries(words, &layout);
    return process_vm_writev(process, &local, 1, &remote, 1, 0) == (ssize_t)size ? 0 : -EFAULT;
}

static int set_stack_pointer(pid_t process, uint64_t address)
{
    struct user_regs_struct all;
    struct iovec registers = { &all, sizeof all };
    if (ptrace(PTRACE_GETREGSET, process, NT_PRSTATUS, &registers) < 0)
        return -errno;
#ifdef __x86_64__
    all.rsp = address;
#else
    all.sp = address;
#endif
    return ptrace(PTRACE_SETREGSET, process, NT_PRSTATUS, &registers) < 0 ? -errno : 0;
}

/* Writes the lists, and after them the new strings, below the stack, and starts the program there.
 * `lists` has argc, the arguments and the variables that stay; `rest` their NULL and the auxiliary
 * vector. */
static int push_lists(pid_t process, uint64_t below, struct buffer *lists, const void *rest,
                      size_t rest_size, const struct string_list *added)
{
    size_t strings_at = lists->length + added->count * sizeof below + rest_size;
    size_t size = strings_at;
    for (size_t i = 0; i < added->count; i++)
        size += strlen(added->items[i]) + 1;
    uint64_t start = (below - size) / STACK_ALIGNMENT * STACK_ALIGNMENT;
    uint64_t address = start + strings_at;
    for (size_t i = 0; i < added->count; address += strlen(added->items[i++]) + 1)
        buffer_add(lists, &address, sizeof address);
    buffer_add(lists, rest, rest_size);
    for (size_t i = 0; i < added->count; i++)
        buffer_add(lists, added->items[i], strlen(added->items[i]) + 1);

    /* Unlike process_vm_writev, this makes the stack grow if it must. */
    ptrace(PTRACE_POKEDATA, process, start, 0);
    struct iovec local = { lists->data, size };
    struct iovec remote = { (void *)start, size };
    if (process_vm_writev(process, &local, 1, &remote, 1, 0) != (ssize_t)size)
        return -EFAULT;
    return set_stack_pointer(process, start);
}

static size_t find_name(const struct string_list *entries, const char *entry)
{
    size_t i = 0, length = strcspn(entry, "=") + 1;
    while (i < entries->count && strncmp(entries->items[i], entry, length) != 0)
        i++;
    return i;
}

int initial_stack_add_environment(pid_t process, const struct string_list *entries,
                                  const struct string_list *inherited)
{
    struct stack_layout layout;
    if (!entries->count)
        return 0;
    AUTO_FREE uint64_t *words = read_stack(process, &layout);
    if (!words)
        return -EFAULT;
    size_t count = (layout.environment - layout.start) / sizeof *words;
    size_t at = words[0] < count - 2 ? words[0] + 2 : count;
    AUTO_BUFFER struct buffer lists = { 0 };
    AUTO_FREE bool *is_set = memory_new(entries->count + 1);
    buffer_add(&lists, words, at * sizeof *words);
    for (; at < count && words[at] >= layout.environment && words[at] < layout.end; at++) {
        const char *entry = (const char *)words + (words[at] - layout.start);
        size_t index = find_name(entries, entry);
        if (index < entries->count && string_list_contains(inherited, entry))
            continue;
        is_set[index] = true;
        buffer_add(&lists, &words[at], sizeof *words);
    }
    size_t last = at + 1;
    while (last + 1 < count && words[last] != AT_NULL)
        last += 2;
    if (last + 1 >= count)
        return -EFAULT;
    AUTO_STRINGS struct string_list added = { 0 };
    for (size_t i = 0; i < entries->count; i++)
        if (!is_set[i])
            string_list_add(&added, entries->items[i]);
    return push_lists(process, layout.start, &lists, &words[at], (last + 2 - at) * sizeof *words,
                      &added);
}
