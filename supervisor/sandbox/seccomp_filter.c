#include "supervisor/sandbox/seccomp_filter.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "supervisor/sandbox/features.h"
#include "supervisor/sandbox/syscalls.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>

#define REFUSE SCMP_ACT_ERRNO(EPERM)
#define WHERE(argument, mask, value) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, mask, value)

/* The kernel ignores the upper half of an int argument, so the filter must too. */
#define WHERE_INT(argument, value) WHERE(argument, UINT32_MAX, (uint32_t)(value))

#define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)
#define SKIP_IF(test, value, if_so, if_not) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, if_so, if_not)

enum { SOCKET_TYPE_MASK = 0xf, AS_TREE = 2 };

struct filter_builder {
    const struct filter_options *options;
    scmp_filter_ctx context;
    int result;
};

static void add_rule(struct filter_builder *builder, uint32_t action, int number, unsigned count,
                     const struct scmp_arg_cmp *conditions)
{
    if (builder->result == 0)
        builder->result =
            seccomp_rule_add_array(builder->context, action, number, count, conditions);
}

static void add(struct filter_builder *builder, uint32_t action, int number)
{
    add_rule(builder, action, number, 0, NULL);
}

static void add_if(struct filter_builder *builder, uint32_t action, int number,
                   struct scmp_arg_cmp condition)
{
    add_rule(builder, action, number, 1, &condition);
}

/* One action where none of the bits is set, another where any is, among the calls in which all the
 * bits of `clear` are clear. */
static void add_by_bits(struct filter_builder *builder, int number, unsigned argument,
                        uint64_t bits, uint64_t clear, uint32_t with_none, uint32_t with_any)
{
    add_if(builder, with_none, number, WHERE(argument, bits | clear, 0));
    for (uint64_t bit = 1; bit <= bits; bit <<= 1)
        if (bits & bit)
            add_if(builder, with_any, number, WHERE(argument, bit | clear, bit));
}

static uint32_t trap_if(bool trapped)
{
    return trapped ? SCMP_ACT_NOTIFY : SCMP_ACT_ALLOW;
}

static void add_clone(struct filter_builder *builder, int number)
{
    const uint64_t namespaces = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET |
                                CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
    static const uint64_t sharings[] = { 0, CLONE_FS, CLONE_THREAD, CLONE_FS | CLONE_THREAD };
    for (uint64_t bit = 1; bit <= namespaces; bit <<= 1)
        if (namespaces & bit)
            add_if(builder, REFUSE, number, WHERE(0, bit, bit));
    for (size_t i = 0; i < COUNT_OF(sharings); i++)
        add_if(builder,
               trap_if(builder->options->trap_forks || clone_shares_umask_unusually(sharings[i])),
               number, WHERE(0, namespaces | CLONE_FS | CLONE_THREAD, sharings[i]));
}

static void add_call(struct filter_builder *builder, enum treatment treatment, unsigned argument,
                     int number)
{
    const struct filter_options *options = builder->options;
    const struct scmp_arg_cmp gets_limit[] = { SCMP_A0(SCMP_CMP_EQ, 0, 0),
                                               SCMP_A2(SCMP_CMP_EQ, 0, 0) };
    const struct scmp_arg_cmp sets_limit[] = { SCMP_A0(SCMP_CMP_EQ, 0, 0),
                                               SCMP_A2(SCMP_CMP_NE, 0, 0) };
    bool watches_limits = options->has_agent || options->has_sudo;
    switch (treatment) {
    case TREAT_ALLOW:
    case TREAT_TRAP:
        add(builder, trap_if(treatment == TREAT_TRAP), number);
        break;
    case TREAT_REFUSE:
        add(builder, REFUSE, number);
        break;
    case TREAT_OPEN:
        /* An O_PATH descriptor gives nothing but a name; whatever is done through it is trapped. */
        add_if(builder, trap_if(options->has_agent || options->has_host_agent), number,
               WHERE(argument, O_PATH, O_PATH));
        add_by_bits(builder, number, argument, options->walled ? O_ACCMODE | O_CREAT | O_TRUNC : 0,
                    O_PATH, trap_if(!options->walled), SCMP_ACT_NOTIFY);
        break;
    case TREAT_NOT_FLAT:
        if (!options->flat)
            add(builder, SCMP_ACT_ALLOW, number);
        break;
    case TREAT_TRAP_IN_FLAT:
        add(builder, trap_if(options->flat), number);
        break;
    case TREAT_TRAP_WITH_AGENT:
        add(builder, trap_if(options->has_agent), number);
        break;
    case TREAT_READLINK:
        add(builder, trap_if(options->has_agent || options->has_host_agent), number);
        break;
    case TREAT_ACCESS:
        add_by_bits(builder, number, argument, options->has_sudo ? W_OK : 0, 0, SCMP_ACT_ALLOW,
                    SCMP_ACT_NOTIFY);
        break;
    case TREAT_IDS:
        add(builder, trap_if(options->has_sudo), number);
        break;
    case TREAT_SET_LIMIT:
        add(builder, trap_if(watches_limits), number);
        break;
    case TREAT_SIGNAL:
        add(builder,
            trap_if(options->flat && (options->joins || options->landlock < LANDLOCK_WITH_SCOPES)),
            number);
        break;
    case TREAT_LOCK:
        add_if(builder, SCMP_ACT_ALLOW, number, WHERE(argument, LOCK_NB, 0));
        add_if(builder, SCMP_ACT_NOTIFY, number, WHERE(argument, LOCK_NB, LOCK_NB));
        break;
    case TREAT_PTRACE: /* These have sections of their own. */
    case TREAT_WATCHED_FD:
        break;
    case TREAT_FORK:
        add(builder, trap_if(options->trap_forks), number);
        break;
    case TREAT_CLONE:
        add_clone(builder, number);
        break;
    case TREAT_SEND:
        add_by_bits(builder, number, argument, MSG_FASTOPEN, 0, SCMP_ACT_ALLOW,
                    SCMP_ACT_ERRNO(EOPNOTSUPP));
        break;
    case TREAT_OWN_LIMITS:
        add_rule(builder, SCMP_ACT_ALLOW, number, COUNT_OF(gets_limit), gets_limit);
        add_rule(builder, trap_if(watches_limits), number, COUNT_OF(sets_limit), sets_limit);
        add_if(builder, SCMP_ACT_NOTIFY, number, SCMP_A0(SCMP_CMP_NE, 0, 0));
        break;
    case TREAT_SECCOMP:
        add_by_bits(builder, number, 1, SECCOMP_FILTER_FLAG_NEW_LISTENER, 0, SCMP_ACT_ALLOW,
                    SCMP_ACT_ERRNO(EBUSY));
        break;
    }
}

static void add_calls(struct filter_builder *builder)
{
    for (const struct syscall_group *group = syscall_groups; group->names; group++) {
        AUTO_FREE char *names = string_copy(group->names);
        for (char *rest = names, *name; (name = strsep(&rest, " "));)
            add_call(builder, group->treatment, group->argument,
                     seccomp_syscall_resolve_name(name));
    }
    /* libseccomp cannot carry a call that it has no name for to another architecture. */
    for (const struct syscall_number *row = syscall_numbers; row->number; row++)
        if (!builder->options->architecture)
            add_call(builder, row->treatment, 0, row->number);
}

static void add_ioctls(struct filter_builder *builder)
{
    for (const uint32_t *request = allowed_ioctls; *request; request++)
        add_if(builder, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), WHERE_INT(1, *request));
}

static void add_sockets(struct filter_builder *builder)
{
    const struct filter_options *options = builder->options;
    for (const struct socket_kind *kind = socket_kinds; kind->family; kind++) {
        if ((kind->need == SOCKET_IN_NAMESPACES && options->flat) ||
            (kind->need == SOCKET_WITH_UNIX_LANDLOCK && options->landlock < LANDLOCK_WITH_UNIX))
            continue;
        const struct scmp_arg_cmp conditions[] = { WHERE_INT(0, kind->family),
                                                   WHERE(1, SOCKET_TYPE_MASK, kind->type),
                                                   WHERE_INT(2, kind->protocol) };
        add_rule(builder, SCMP_ACT_ALLOW, SCMP_SYS(socket), COUNT_OF(conditions), conditions);
        if (kind->family == AF_UNIX)
            add_rule(builder, SCMP_ACT_ALLOW, SCMP_SYS(socketpair), COUNT_OF(conditions),
                     conditions);
    }
}

static void add_prctls(struct filter_builder *builder)
{
    add_if(builder, SCMP_ACT_NOTIFY, SCMP_SYS(prctl), WHERE_INT(0, PRCTL_GATEHOUSE));
    if (builder->options->has_sudo)
        add_if(builder, SCMP_ACT_NOTIFY, SCMP_SYS(prctl), WHERE_INT(0, PR_SET_KEEPCAPS));
    /* Without a user namespace the broker could not read a non-dumpable caller's arguments. */
    if (builder->options->flat)
        add_if(builder, SCMP_ACT_ERRNO(0), SCMP_SYS(prctl), WHERE_INT(0, PR_SET_DUMPABLE));
}

static void add_socket_options(struct filter_builder *builder)
{
    /* Each of these could steer a packet off the loopback. */
    static const int routing[][2] = {
        { SOL_SOCKET, SO_BINDTODEVICE },
        { SOL_SOCKET, SO_BINDTOIFINDEX },
        { IPPROTO_IP, IP_OPTIONS },
        { IPPROTO_IP, IP_UNICAST_IF },
        { IPPROTO_IPV6, IPV6_RTHDR },
        { IPPROTO_IPV6, IPV6_2292RTHDR },
        { IPPROTO_IPV6, IPV6_2292PKTOPTIONS },
        { IPPROTO_IPV6, IPV6_UNICAST_IF },
        { IPPROTO_IPV6, IPV6_ADDRFORM },
    };
    const struct scmp_arg_cmp error[] = { WHERE_INT(1, SOL_SOCKET), WHERE_INT(2, SO_ERROR) };
    add_rule(builder, SCMP_ACT_NOTIFY, SCMP_SYS(getsockopt), COUNT_OF(error), error);
    for (size_t i = 0; builder->options->flat && i < COUNT_OF(routing); i++) {
        const struct scmp_arg_cmp option[] = { WHERE_INT(1, routing[i][0]),
                                               WHERE_INT(2, routing[i][1]) };
        add_rule(builder, SCMP_ACT_ERRNO(ENOPROTOOPT), SCMP_SYS(setsockopt), COUNT_OF(option),
                 option);
    }
}

static void add_fcntls(struct filter_builder *builder)
{
    static const int locks[] = { F_OFD_SETLK, F_SETLEASE };
    for (size_t i = 0; i < COUNT_OF(locks); i++)
        add_if(builder, SCMP_ACT_NOTIFY, SCMP_SYS(fcntl), WHERE_INT(1, locks[i]));
}

static void add_watched_fds(struct filter_builder *builder)
{
    static const int calls[] = { SCMP_SYS(close), SCMP_SYS(fstat), SCMP_SYS(newfstatat),
                                 SCMP_SYS(statx) };
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        add_if(builder, SCMP_ACT_NOTIFY, calls[i],
               WHERE(0, UINT32_MAX & ~(WATCHED_FD_COUNT - 1U), WATCHED_FD_FIRST));
}

static void add_ptraces(struct filter_builder *builder)
{
    static const int requests[] = { PTRACE_TRACEME, PTRACE_ATTACH, PTRACE_SEIZE, PTRACE_DETACH };
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        add_if(builder, SCMP_ACT_NOTIFY, SCMP_SYS(ptrace), SCMP_A0(SCMP_CMP_EQ, requests[i], 0));
}

/* libseccomp gives a filter one default, so each of these is a filter of its own. */
static const struct filter_section {
    const char *calls[4]; /* none for the last, which takes all the rest */
    uint32_t otherwise;
    void (*fill)(struct filter_builder *builder);
} sections[] = {
    { { "ioctl" }, SCMP_ACT_ERRNO(ENOTTY), add_ioctls },
    { { "socket", "socketpair" }, SCMP_ACT_ERRNO(EAFNOSUPPORT), add_sockets },
    { { "prctl" }, SCMP_ACT_ALLOW, add_prctls },
    { { "getsockopt", "setsockopt" }, SCMP_ACT_ALLOW, add_socket_options },
    { { "fcntl" }, SCMP_ACT_ALLOW, add_fcntls },
    { { "close", "fstat", "newfstatat", "statx" }, SCMP_ACT_ALLOW, add_watched_fds },
    { { "ptrace" }, SCMP_ACT_ALLOW, add_ptraces },
    { { NULL }, SCMP_ACT_ERRNO(ENOSYS), add_calls },
};

static int build_section(const struct filter_options *options, const struct filter_section *section,
                         struct buffer *code)
{
    AUTO_FD int file = memfd_create("filter", MFD_CLOEXEC);
    struct filter_builder builder = { options, seccomp_init(section->otherwise), 0 };
    if (file < 0 || !builder.context)
        return -ENOMEM;
    if (options->architecture && options->architecture != seccomp_arch_native()) {
        seccomp_arch_remove(builder.context, SCMP_ARCH_NATIVE);
        builder.result = seccomp_arch_add(builder.context, options->architecture);
    }
    seccomp_attr_set(builder.context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    /* The kernel compiles a tree of the calls in a third of the time that it takes over a list. */
    if (!section->calls[0])
        seccomp_attr_set(builder.context, SCMP_FLTATR_CTL_OPTIMIZE, AS_TREE);
    section->fill(&builder);
    if (builder.result == 0)
        builder.result = seccomp_export_bpf(builder.context, file);
    seccomp_release(builder.context);
    if (builder.result < 0)
        return builder.result;
    return lseek(file, 0, SEEK_SET) < 0 ? -errno : io_read_all(file, SIZE_MAX, code);
}

/* Jumps over the section unless the call is one of its own. Every section checks the architecture
 * itself, so this need not. */
static void add_skip(const struct filter_options *options, const struct filter_section *section,
                     size_t size, struct buffer *program)
{
    size_t count = 0;
    while (count < COUNT_OF(section->calls) && section->calls[count])
        count++;
    struct sock_filter step = LOAD(offsetof(struct seccomp_data, nr));
    buffer_add(program, &step, sizeof step);
    for (size_t i = 0; i < count; i++) {
        int number = seccomp_syscall_resolve_name_arch(options->architecture, section->calls[i]);
        step = (struct sock_filter)SKIP_IF(BPF_JEQ, number, count - i, 0);
        buffer_add(program, &step, sizeof step);
    }
    step = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, size / sizeof step);
    buffer_add(program, &step, sizeof step);
}

/* libseccomp has no condition on the instruction pointer. */
static void add_readlinks_of_commands(uint64_t code_start, struct buffer *program)
{
    const uint32_t readlink = seccomp_syscall_resolve_name_arch(SCMP_ARCH_X86_64, "readlink");
    const struct sock_filter steps[] = {
        LOAD(offsetof(struct seccomp_data, arch)),
        SKIP_IF(BPF_JEQ, SCMP_ARCH_X86_64, 0, 5),
        LOAD(offsetof(struct seccomp_data, nr)),
        SKIP_IF(BPF_JEQ, readlink, 0, 3),
        LOAD(offsetof(struct seccomp_data, instruction_pointer) + sizeof(uint32_t)),
        SKIP_IF(BPF_JGE, code_start >> 32, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SCMP_ACT_ALLOW),
    };
    buffer_add(program, steps, sizeof steps);
}

int filter_build(const struct filter_options *options, struct buffer *program, struct error *error)
{
    if (options->command_code_start)
        add_readlinks_of_commands(options->command_code_start, program);
    for (const struct filter_section *section = sections; section < sections + COUNT_OF(sections);
         section++) {
        AUTO_BUFFER struct buffer code = { 0 };
        int result = build_section(options, section, &code);
        if (result < 0)
            return error_errno(error, result, "cannot build the seccomp filter");
        if (section->calls[0])
            add_skip(options, section, code.length, program);
        buffer_add(program, code.data, code.length);
    }
    return 0;
}
