#include "tests/unit/unit.h"

#include "supervisor/core/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static long open_a_file(void)
{
    return open("/dev/null", O_RDONLY);
}

static long make_a_socket(void)
{
    return socket(AF_INET, SOCK_STREAM, 0);
}

static long start_a_program(void)
{
    return execl("/bin/true", "true", NULL);
}

static long signal_itself(void)
{
    return kill(getpid(), 0);
}

/* The errno of the attempt in a child, or 0. */
static int attempt(long (*action)(void), int confined)
{
    pid_t child = fork();
    if (child == 0) {
        struct error error;
        int code = confined && confine_helper(NULL, 0, &error) < 0 ? ECANCELED
                   : action() < 0                                  ? errno
                                                                   : 0;
        /* Not _exit, to which a sanitizer adds calls of its own. */
        syscall(SYS_exit_group, code);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void the_helper_reaches_nothing_new(void **state)
{
    long (*const actions[])(void) = { open_a_file, make_a_socket, start_a_program, signal_itself };
    for (size_t i = 0; i < sizeof actions / sizeof *actions; i++) {
        assert_int_equal(attempt(actions[i], 0), 0);
        assert_int_equal(attempt(actions[i], 1), EPERM);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(the_helper_reaches_nothing_new) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
