#include "tests/unit/unit.h"

#include "supervisor/process/process_table.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

static struct caller *caller_in(struct process *process, pid_t thread)
{
    struct caller *caller = caller_open(thread);
    assert_non_null(caller);
    caller->process = process_ref(process);
    return caller;
}

static void remember(struct thread_cache *thread_cache, struct caller *caller)
{
    thread_cache_remember(thread_cache, caller);
    caller_unref(caller);
}

static void an_id_that_has_changed_hands_is_not_recognised(void **state)
{
    (void)state;
    struct thread_cache thread_cache = { .lock = PTHREAD_MUTEX_INITIALIZER };
    struct process process = { .references = 1 };
    pid_t child = fork();
    if (child == 0)
        _exit(pause());
    struct caller *caller = caller_in(&process, child);
    caller->thread = getpid(); /* an id that lives on after the child */
    remember(&thread_cache, caller);
    struct caller *found = thread_cache_find(&thread_cache, getpid());
    caller_unref(found);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_ptr_equal(found, caller);
    assert_null(thread_cache_find(&thread_cache, getpid()));
    thread_cache_forget(&thread_cache, &process);
}

static void a_slot_holds_one_thread_and_lets_the_last_go(void **state)
{
    (void)state;
    struct thread_cache thread_cache = { .lock = PTHREAD_MUTEX_INITIALIZER };
    struct process process = { .references = 1 };
    remember(&thread_cache, caller_in(&process, getpid()));
    assert_null(thread_cache_find(&thread_cache, getpid() + THREAD_CACHE_SLOTS));
    remember(&thread_cache, caller_in(&process, getpid()));
    assert_int_equal(process.references, 2);
    thread_cache_forget(&thread_cache, &process);
}

static void nothing_is_kept_of_a_process_that_has_ended(void **state)
{
    (void)state;
    struct thread_cache thread_cache = { .lock = PTHREAD_MUTEX_INITIALIZER };
    struct process process = { .references = 1 };
    struct caller *caller = caller_in(&process, getpid());
    int folder = caller->folder;
    remember(&thread_cache, caller);
    process.ended = true;
    thread_cache_forget(&thread_cache, &process);
    assert_int_equal(fcntl(folder, F_GETFD), -1);
    remember(&thread_cache, caller_in(&process, getpid()));
    assert_null(thread_cache_find(&thread_cache, getpid()));
    assert_int_equal(process.references, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_id_that_has_changed_hands_is_not_recognised),
        cmocka_unit_test(a_slot_holds_one_thread_and_lets_the_last_go),
        cmocka_unit_test(nothing_is_kept_of_a_process_that_has_ended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
