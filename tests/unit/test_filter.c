/* Runs the real filter, for both architectures, in a small BPF interpreter. */
#include "share/base/memory.h"
#include "share/base/string_list.h"
#include "supervisor/broker/calls/dispatch.h"
#include "supervisor/process/agent_layout.h"
#include "supervisor/sandbox/features.h"
#include "supervisor/sandbox/seccomp_filter.h"
#include "supervisor/sandbox/syscalls.h"
#include "tests/unit/unit.h"

#include <asm/ioctls.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>

enum { LAST_CALL = 1023 };

static const uint32_t architectures[] = { SCMP_ARCH_X86_64, SCMP_ARCH_AARCH64 };

/* Every call that libseccomp can name and that the filter, on purpose, answers with ENOSYS. */
static const char *const absent =
    " _sysctl add_key afs_syscall clone3 create_module epoll_ctl_old epoll_wait_old "
    "fanotify_mark fsconfig fsmount fsopen fspick get_kernel_syms get_thread_area getpmsg "
    "io_uring_enter io_uring_register io_uring_setup keyctl landlock_add_rule "
    "landlock_create_ruleset landlock_restrict_self lookup_dcookie memfd_secret migrate_pages "
    "modify_ldt mount_setattr move_mount move_pages name_to_handle_at nfsservctl open_tree "
    "process_madvise process_mrelease putpmsg query_module quotactl_fd request_key security "
    "set_thread_area sysfs tuxcall uprobe uretprobe uselib ustat vserver ";

static uint32_t evaluate(const struct buffer *program, const struct seccomp_data *call)
{
    uint32_t value = 0;
    for (const struct sock_filter *at = (const void *)program->data;; at++) {
        assert_true((const char *)at < program->data + program->length);
        uint16_t op = BPF_OP(at->code);
        if (at->code == (BPF_RET | BPF_K))
            return at->k;
        if (at->code == (BPF_LD | BPF_W | BPF_ABS))
            memcpy(&value, (const char *)call + at->k, sizeof value);
        else if (at->code == (BPF_ALU | BPF_AND))
            value &= at->k;
        else if (BPF_CLASS(at->code) != BPF_JMP || op == BPF_JSET)
            fail_msg("instruction %x", at->code);
        else if (op == BPF_JA)
            at += at->k;
        else
            at += (op == BPF_JEQ ? value == at->k : value >= at->k + (op == BPF_JGT)) ? at->jt
                                                                                      : at->jf;
    }
}

static void build(struct filter_options options, struct buffer *program)
{
    struct error error;
    if (filter_build(&options, program, &error) < 0)
        fail_msg("%s", error.message);
    assert_true(program->length <= BPF_MAXINSNS * sizeof(struct sock_filter));
}

static void the_oldest_libseccomp_knows_every_name(void **state)
{
    for (const struct syscall_group *group = syscall_groups; group->names; group++) {
        AUTO_FREE char *names = string_copy(group->names);
        for (char *rest = names, *name; (name = strsep(&rest, " "));) {
            int number = seccomp_syscall_resolve_name(name);
            if (number == __NR_SCMP_ERROR || number >= NR_FUTEX_WAITV)
                fail_msg("%s", name);
        }
    }
}

static void every_call_of_the_kernel_has_been_decided(void **state)
{
    for (size_t i = 0; i < COUNT_OF(architectures); i++) {
        AUTO_BUFFER struct buffer program = { 0 };
        build((struct filter_options){ .architecture = architectures[i], .landlock = 9 }, &program);
        for (int number = 0; number < NR_FUTEX_WAITV; number++) {
            AUTO_FREE char *name = seccomp_syscall_resolve_num_arch(architectures[i], number);
            AUTO_FREE char *word = string_format(" %s ", name ? name : "");
            uint32_t action = evaluate(
                &program, &(struct seccomp_data){ .nr = number, .arch = architectures[i] });
            if (name && (action == SCMP_ACT_ERRNO(ENOSYS)) != (strstr(absent, word) != NULL))
                fail_msg("%s", name);
        }
    }
}

static void each_plain_call_gets_its_treatment(void **state)
{
    const uint32_t actions[] = { [TREAT_ALLOW] = SCMP_ACT_ALLOW,
                                 [TREAT_TRAP] = SCMP_ACT_NOTIFY,
                                 [TREAT_REFUSE] = SCMP_ACT_ERRNO(EPERM) };
    for (unsigned bits = 0; bits < 16 * COUNT_OF(architectures); bits++) {
        uint32_t arch = architectures[bits / 16];
        AUTO_BUFFER struct buffer program = { 0 };
        build((struct filter_options){ arch, 9, bits & 1, bits & 2, bits & 4, bits & 8, false,
                                       false, false, 0 },
              &program);
        for (const struct syscall_group *group = syscall_groups; group->names; group++) {
            AUTO_FREE char *names = string_copy(group->names);
            for (char *rest = names, *name; (name = strsep(&rest, " "));) {
                struct seccomp_data call = { .nr = seccomp_syscall_resolve_name_arch(arch, name),
                                             .arch = arch };
                if (group->treatment < COUNT_OF(actions) && call.nr >= 0 &&
                    evaluate(&program, &call) != actions[group->treatment])
                    fail_msg("%s", name);
            }
        }
    }
}

static void every_trapped_call_is_served(void **state)
{
    AUTO_BUFFER struct buffer program = { 0 };
    build((struct filter_options){ .landlock = 1, .flat = true, .trap_forks = true }, &program);
    for (int number = 0; number <= LAST_CALL; number++) {
        struct seccomp_data call = { .nr = number, .arch = seccomp_arch_native(), .args = { 1 } };
        if (evaluate(&program, &call) == SCMP_ACT_NOTIFY && !call_shape_of(number))
            fail_msg("call %d", number);
    }
}

static void arguments_decide_alike_on_both_architectures(void **state)
{
    const uint64_t high = 1ULL << 32;
    const struct {
        const char *name;
        uint64_t args[4];
        uint32_t action;
    } rows[] = {
        { "openat", { 0, 0, O_RDONLY }, SCMP_ACT_NOTIFY },
        { "openat", { 0, 0, O_PATH }, SCMP_ACT_ALLOW },
        { "renameat2", { 0 }, SCMP_ACT_NOTIFY },
        { "ioctl", { 0, TCGETS }, SCMP_ACT_ALLOW },
        { "ioctl", { 0, TIOCSTI }, SCMP_ACT_ERRNO(ENOTTY) },
        { "ioctl", { 0, TIOCSTI | high }, SCMP_ACT_ERRNO(ENOTTY) },
        { "socket", { AF_INET, SOCK_STREAM | SOCK_CLOEXEC }, SCMP_ACT_ALLOW },
        { "socket", { AF_INET, SOCK_RAW }, SCMP_ACT_ERRNO(EAFNOSUPPORT) },
        { "socket", { AF_VSOCK, SOCK_STREAM }, SCMP_ACT_ERRNO(EAFNOSUPPORT) },
        { "socketpair", { AF_UNIX, SOCK_DGRAM }, SCMP_ACT_ERRNO(EAFNOSUPPORT) },
        { "socket", { AF_UNIX, SOCK_RAW }, SCMP_ACT_ERRNO(EAFNOSUPPORT) },
        { "clone", { CLONE_VM | CLONE_FS | CLONE_THREAD }, SCMP_ACT_ALLOW },
        { "clone", { CLONE_VM | CLONE_VFORK }, SCMP_ACT_ALLOW },
        { "clone", { CLONE_VM | CLONE_THREAD }, SCMP_ACT_NOTIFY },
        { "clone", { CLONE_FS }, SCMP_ACT_NOTIFY },
        { "clone", { CLONE_FS | CLONE_NEWNS }, SCMP_ACT_ERRNO(EPERM) },
        { "umask", { 022 }, SCMP_ACT_NOTIFY },
        { "clone", { CLONE_VM | CLONE_NEWUSER }, SCMP_ACT_ERRNO(EPERM) },
        { "sendto", { 0, 0, 0, MSG_FASTOPEN }, SCMP_ACT_ERRNO(EOPNOTSUPP) },
        { "seccomp", { 1, SECCOMP_FILTER_FLAG_NEW_LISTENER }, SCMP_ACT_ERRNO(EBUSY) },
    };
    for (size_t i = 0; i < COUNT_OF(architectures); i++) {
        AUTO_BUFFER struct buffer program = { 0 };
        build((struct filter_options){ .architecture = architectures[i], .landlock = 6 }, &program);
        for (size_t row = 0; row < COUNT_OF(rows); row++) {
            struct seccomp_data call = { .nr = seccomp_syscall_resolve_name_arch(architectures[i],
                                                                                 rows[row].name),
                                         .arch = architectures[i] };
            memcpy(call.args, rows[row].args, sizeof rows[row].args);
            assert_int_equal(evaluate(&program, &call), rows[row].action);
            call.arch = SCMP_ARCH_X86;
            assert_int_equal(evaluate(&program, &call), SCMP_ACT_KILL_PROCESS);
        }
    }
}

static void only_a_readlink_from_a_commands_code_passes(void **state)
{
    const uint64_t start = COMMAND_CODE_START;
    const struct {
        const char *name;
        uint32_t architecture;
        uint64_t address;
        uint32_t action;
    } rows[] = {
        { "readlink", SCMP_ARCH_X86_64, start, SCMP_ACT_ALLOW },
        { "readlink", SCMP_ARCH_X86_64, start - 1, SCMP_ACT_NOTIFY },
        { "readlink", SCMP_ARCH_X86, start, SCMP_ACT_KILL_PROCESS },
        { "unlink", SCMP_ARCH_X86_64, start, SCMP_ACT_NOTIFY },
    };
    AUTO_BUFFER struct buffer program = { 0 };
    build(
        (struct filter_options){ SCMP_ARCH_X86_64, .has_agent = true, .command_code_start = start },
        &program);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct seccomp_data call = { seccomp_syscall_resolve_name_arch(SCMP_ARCH_X86_64,
                                                                       rows[i].name),
                                     rows[i].architecture, .instruction_pointer = rows[i].address };
        assert_int_equal(evaluate(&program, &call), rows[i].action);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_oldest_libseccomp_knows_every_name),
        cmocka_unit_test(every_call_of_the_kernel_has_been_decided),
        cmocka_unit_test(each_plain_call_gets_its_treatment),
        cmocka_unit_test(only_a_readlink_from_a_commands_code_passes),
        cmocka_unit_test(every_trapped_call_is_served),

        cmocka_unit_test(arguments_decide_alike_on_both_architectures),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
