#include "supervisor/core/job.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

enum { TIMEOUT_MS = 1000 };

static int stay_unconfined(const struct buffer *input, int fd, struct error *error)
{
    return 0;
}

static void stop_caller(const struct buffer *input, int fd, struct buffer *output)
{
    kill(getppid(), SIGSTOP);
    buffer_add_text(output, "done");
}

static void hang(const struct buffer *input, int fd, struct buffer *output)
{
    pause();
}

static int run_job(void (*run)(const struct buffer *, int, struct buffer *), int timeout_ms)
{
    const struct job_spec spec = { "job", "test", "none", 100, timeout_ms, stay_unconfined, run };
    AUTO_BUFFER struct buffer output = { 0 };
    return job_run(&spec, NULL, &(struct buffer){ 0 }, -1, &output);
}

static void time_spent_stopped_does_not_count(void **state)
{
    int status;
    pid_t caller = fork();
    if (caller == 0)
        _exit(-run_job(stop_caller, TIMEOUT_MS));
    assert_true(waitpid(caller, &status, WUNTRACED) == caller && WIFSTOPPED(status));
    usleep(TIMEOUT_MS * 1000);
    kill(caller, SIGCONT);
    assert_int_equal(waitpid(caller, &status, 0), caller);
    assert_int_equal(status, 0);
}

static void a_job_that_hangs_times_out(void **state)
{
    assert_int_equal(run_job(hang, 50), -ETIMEDOUT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(time_spent_stopped_does_not_count),
        cmocka_unit_test(a_job_that_hangs_times_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
