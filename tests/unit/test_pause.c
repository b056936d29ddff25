#include "tests/unit/unit.h"

#include "share/base/units.h"
#include "supervisor/process/pause.h"
#include "supervisor/process/proc_scan.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { TIMEOUT_MS = 30000 };

#define UNTIL(condition)                                                                           \
    for (int64_t until_ = clock_steady_ms() + TIMEOUT_MS; !(condition); usleep(200))               \
    assert_true(clock_steady_ms() < until_)

/* A stand-in for init with one child, and memory that they share with the test. */
struct tree {
    pid_t init;
    struct pause *pause;
    atomic_int child;
    atomic_long counter;
    atomic_int stops_seen;
};

static void *count_forever(void *data)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (struct tree *tree = data; getppid() != 1; usleep(100))
        tree->counter++;
    _exit(0);
}

/* Its first thread waits for a vfork child, and takes no signal meanwhile. */
static void count_beside_vfork(struct tree *tree)
{
    pthread_t thread;
    pthread_create(&thread, NULL, count_forever, tree);
    if (vfork() == 0) {                   /* NOLINT */
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* NOLINT */
        pause();
        _exit(0);
    }
}

static void act_as_shell(struct tree *tree)
{
    if (fork() == 0)
        count_forever(tree);
    for (int status; waitpid(-1, &status, WUNTRACED) > 0;)
        tree->stops_seen += WIFSTOPPED(status);
}

static size_t count_descendants(const struct tree *tree)
{
    AUTO_PROC_SCAN struct proc_scan scan;
    proc_scan_descendants(tree->init, &scan);
    return scan.count;
}

static struct tree *start_tree(void (*work)(struct tree *tree))
{
    struct tree *tree =
        mmap(NULL, sizeof *tree, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t init = fork();
    if (init == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (fork() == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            prctl(PR_SET_NAME, "a) R 1 (b");
            tree->child = getpid();
            work(tree);
            _exit(0);
        }
        wait(NULL);
        _exit(0);
    }
    tree->init = init;
    tree->pause = pause_new(init, NULL);
    UNTIL(tree->counter && count_descendants(tree) == 2);
    return tree;
}

static void kill_tree(struct tree *tree)
{
    kill(tree->init, SIGKILL);
    waitpid(tree->init, NULL, 0);
    pause_free(tree->pause);
    munmap(tree, sizeof *tree);
}

static char state_of(pid_t pid)
{
    struct proc_stat process;
    assert_true(proc_stat_read(pid, &process));
    return process.state;
}

static pid_t grandchild(const struct tree *tree)
{
    AUTO_PROC_SCAN struct proc_scan scan;
    proc_scan_descendants(tree->child, &scan);
    assert_int_equal(scan.count, 1);
    return scan.items[0].pid;
}

static void proc_scan_lists_parents_first_whatever_their_names(void **state)
{
    struct tree *tree = start_tree(act_as_shell);
    AUTO_PROC_SCAN struct proc_scan scan;
    proc_scan_descendants(tree->init, &scan);
    assert_int_equal(scan.items[0].pid, tree->child);
    assert_string_equal(scan.items[0].name, "a) R 1 (b");
    assert_int_equal(scan.items[1].parent, tree->child);
    assert_true(scan.items[1].memory > 0);
    assert_int_equal(proc_scan_total(tree->init, &scan).threads, 2);

    struct proc_stat earlier = scan.items[0];
    earlier.started--;
    assert_false(proc_scan_signal(&earlier, 0));
    assert_true(proc_scan_signal(&scan.items[0], 0));
    kill_tree(tree);
}

static void other_threads_stop_although_one_takes_no_signal(void **state)
{
    struct tree *tree = start_tree(count_beside_vfork);
    pause_begin(tree->pause);
    AUTO_FREE pid_t *threads = NULL;
    assert_int_equal(proc_scan_threads(tree->child, &threads), 2);
    assert_int_equal(state_of(threads[1]), 'T');
    long counter = tree->counter;
    pause_end(tree->pause);
    UNTIL(tree->counter > counter);
    kill_tree(tree);
}

static void a_shell_never_sees_its_child_stop(void **state)
{
    struct tree *tree = start_tree(act_as_shell);
    pid_t worker = grandchild(tree);
    for (int round = 0; round < 30; round++) {
        pause_begin(tree->pause);
        assert_int_equal(state_of(worker), 'T');
        pause_end(tree->pause);
    }
    long counter = tree->counter;
    UNTIL(tree->counter > counter && state_of(tree->child) == 'S');
    assert_int_equal(tree->stops_seen, 0);
    kill_tree(tree);
}

static void pauses_nest_and_leave_an_earlier_stop_alone(void **state)
{
    struct tree *tree = start_tree(act_as_shell);
    pid_t worker = grandchild(tree);
    kill(worker, SIGSTOP);
    UNTIL(tree->stops_seen);
    pause_begin(tree->pause);
    pause_begin(tree->pause);
    pause_end(tree->pause);
    assert_true(pause_is_active(tree->pause));
    assert_int_equal(state_of(tree->child), 'T');
    pause_end(tree->pause);
    assert_false(pause_is_active(tree->pause));
    assert_int_not_equal(state_of(tree->child), 'T');
    assert_int_equal(state_of(worker), 'T');
    kill_tree(tree);
}

static void renewing_stops_what_was_continued(void **state)
{
    struct tree *tree = start_tree(act_as_shell);
    pid_t worker = grandchild(tree);
    pause_begin(tree->pause);
    kill(worker, SIGCONT);
    pause_renew(tree->pause);
    assert_int_equal(state_of(worker), 'T');
    assert_true(pause_caused(tree->pause, SIGSTOP));
    assert_false(pause_caused(tree->pause, SIGTSTP));
    pause_end(tree->pause);
    kill_tree(tree);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(proc_scan_lists_parents_first_whatever_their_names),
        cmocka_unit_test(other_threads_stop_although_one_takes_no_signal),
        cmocka_unit_test(a_shell_never_sees_its_child_stop),
        cmocka_unit_test(pauses_nest_and_leave_an_earlier_stop_alone),
        cmocka_unit_test(renewing_stops_what_was_continued),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
