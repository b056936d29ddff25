/* What signals do to calls; each case passes without the sandbox too. Prints what went wrong, or
 * "ok". Usage: signals NAME */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            printf("line %d: %s (%s)\n", __LINE__, #condition, strerror(errno));                   \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

enum { SIGNALS_WANTED = 400, PERIOD_NS = 500000, LARGE = 4 << 20, WAIT_MS = 50 };

static _Thread_local volatile sig_atomic_t handled;

static void count(int signal)
{
    (void)signal;
    handled++;
}

/* Signals the calling thread again and again. */
static timer_t start_timer(int signal)
{
    timer_t timer;
    struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = signal };
    event._sigev_un._tid = gettid();
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    timer_settime(timer, 0, &(struct itimerspec){ { 0, PERIOD_NS }, { 0, PERIOD_NS } }, NULL);
    return timer;
}

static timer_t start_handled_timer(void)
{
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = count }, NULL);
    return start_timer(SIGALRM);
}

static int wait_for(pid_t child, int flags)
{
    int status;
    CHECK(TEMP_FAILURE_RETRY(waitpid(child, &status, flags)) == child);
    return status;
}

static void *change_files(void *unused)
{
    char name[32];
    char other[32];
    snprintf(name, sizeof name, "a%d", gettid());
    snprintf(other, sizeof other, "b%d", gettid());
    timer_t timer = start_handled_timer();
    for (handled = 0; handled < SIGNALS_WANTED;) {
        int fd = open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
        CHECK(fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && flock(fd, LOCK_EX) == 0);
        CHECK(fchmod(fd, 0644) == 0 && close(fd) == 0 && rename(name, other) == 0);
        CHECK(unlink(other) == 0 && mkdir(name, 0700) == 0 && rmdir(name) == 0);
        CHECK(close(open(".", O_RDONLY)) == 0);
        CHECK(execl("missing", "missing", NULL) < 0 && errno == ENOENT);
    }
    timer_delete(timer);
    return unused;
}

static void file_calls(void)
{
    pthread_t threads[2];
    pid_t child = fork();
    for (int i = 0; i < 2; i++)
        CHECK(pthread_create(&threads[i], NULL, change_files, NULL) == 0);
    change_files(NULL);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    if (!child)
        _exit(0);
    CHECK(wait_for(child, 0) == 0);
}

static void forks(void)
{
    start_handled_timer();
    while (handled < SIGNALS_WANTED) {
        pid_t child = fork();
        if (!child)
            _exit(0);
        CHECK(child > 0 && wait_for(child, 0) == 0);
    }
}

static void waits_stay_interruptible(void)
{
    struct flock all = { .l_type = F_WRLCK };
    int holder = open("lock", O_RDWR | O_CREAT, 0600);
    int waiter = open("lock", O_RDWR);
    CHECK(flock(holder, LOCK_EX) == 0 && fcntl(holder, F_OFD_SETLK, &all) == 0);
    CHECK(mkfifo("fifo", 0600) == 0);
    start_handled_timer();
    CHECK(flock(waiter, LOCK_EX) < 0 && errno == EINTR);
    CHECK(fcntl(waiter, F_OFD_SETLKW, &all) < 0 && errno == EINTR);
    CHECK(fcntl(waiter, F_SETLKW, &all) < 0 && errno == EINTR);
    CHECK(open("fifo", O_RDONLY) < 0 && errno == EINTR);
    CHECK(open("fifo", O_WRONLY) < 0 && errno == EINTR);
    start_timer(SIGWINCH);
    CHECK(epoll_wait(epoll_create1(0), &(struct epoll_event){ 0 }, 1, -1) < 0 && errno == EINTR);
    change_files(NULL);
}

static long now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void ignored_signals_end_no_wait(void)
{
    int pair[2];
    sigset_t none;
    sigemptyset(&none);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    struct timeval timeout = { 0, WAIT_MS * 1000L };
    setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    signal(SIGUSR1, SIG_IGN);
    start_timer(SIGUSR1);
    start_timer(SIGCHLD);
    long started_ms = now_ms();
    CHECK(epoll_wait(epoll_create1(0), &(struct epoll_event){ 0 }, 1, WAIT_MS) == 0);
    CHECK(sigtimedwait(&none, NULL, &(struct timespec){ 0, WAIT_MS * 1000000L }) < 0 &&
          errno == EAGAIN);
    CHECK(read(pair[0], &(char){ 0 }, 1) < 0 && errno == EAGAIN);
    CHECK(now_ms() - started_ms >= 3L * WAIT_MS - 10);
}

static void raise_ignored(int signal)
{
    (void)signal;
    raise(SIGWINCH);
}

/* The ignored signal is blocked in the handler, and so comes just as that returns. */
static void a_handlers_interruption_stands(void)
{
    int ends[2];
    struct sigaction action = { .sa_handler = raise_ignored };
    sigfillset(&action.sa_mask);
    CHECK(pipe(ends) == 0 && sigaction(SIGALRM, &action, NULL) == 0);
    int epoll = epoll_create1(0);
    start_timer(SIGALRM);
    CHECK(read(ends[0], &(char){ 0 }, 1) < 0 && errno == EINTR);
    CHECK(epoll_wait(epoll, &(struct epoll_event){ 0 }, 1, -1) < 0 && errno == EINTR);
}

static void ignored_signals_shorten_no_transfer(void)
{
    static unsigned char sent[LARGE];
    static unsigned char got[LARGE];
    int pair[2];
    start_timer(SIGWINCH);
    CHECK(read(open("/dev/urandom", O_RDONLY), sent, LARGE) == LARGE);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    pid_t child = fork();
    if (!child) {
        close(pair[0]);
        start_timer(SIGWINCH);
        for (int i = 0; i < 4; i++) {
            memset(got, 0, LARGE);
            CHECK(recv(pair[1], got, LARGE, MSG_WAITALL) == LARGE && !memcmp(got, sent, LARGE));
        }
        _exit(0);
    }
    close(pair[1]);
    struct iovec parts[] = { { sent, LARGE / 2 }, { sent, 0 }, { sent + LARGE / 2, LARGE / 2 } };
    struct msghdr message = { .msg_iov = parts, .msg_iovlen = 3 };
    signal(SIGPIPE, SIG_IGN);
    ssize_t total = write(pair[0], sent, LARGE);
    total += send(pair[0], sent, LARGE, 0);
    total += writev(pair[0], parts, 3);
    total += sendmsg(pair[0], &message, 0);
    close(pair[0]);
    int status = wait_for(child, 0);
    if (status || total != 4L * LARGE)
        printf("%zd bytes were sent, and the reader's wait status is %#x\n", total, status);
}

static void a_closed_pipe_ends_a_write(void)
{
    static char bytes[LARGE];
    int ends[2];
    CHECK(pipe(ends) == 0);
    if (!fork())
        _exit(read(ends[0], bytes, 1) != 1);
    close(ends[0]);
    signal(SIGPIPE, SIG_IGN);
    ssize_t written = write(ends[1], bytes, LARGE);
    CHECK(written > 0 && written < LARGE);
}

static void stop_and_continue(void)
{
    for (int i = 0; i < 50; i++) {
        pid_t child = fork();
        if (!child)
            for (;;)
                pause();
        CHECK(kill(child, SIGSTOP) == 0 && WIFSTOPPED(wait_for(child, WUNTRACED)));
        CHECK(kill(child, SIGCONT) == 0 && WIFCONTINUED(wait_for(child, WCONTINUED)));
        CHECK(kill(child, SIGTRAP) == 0 && WTERMSIG(wait_for(child, 0)) == SIGTRAP);
    }
}

static void *exec_again(void *unused)
{
    execl("/proc/self/exe", "signals", "file_calls", NULL);
    return unused;
}

static void exec_by_a_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, exec_again, NULL);
    pause();
}

static void attach_and_detach(pid_t child)
{
    CHECK(ptrace(PTRACE_ATTACH, child, 0, 0) == 0);
    for (int signal; (signal = WSTOPSIG(wait_for(child, __WALL))) != SIGSTOP;)
        CHECK(ptrace(PTRACE_CONT, child, 0, (long)signal) == 0);
    CHECK(ptrace(PTRACE_DETACH, child, 0, 0) == 0);
}

/* It attaches to a new child, and to one that is busy in calls or blocked in one. */
static void a_debugger_comes_and_goes(void)
{
    CHECK(mkfifo("fifo", 0600) == 0);
    for (int i = 0; i < 30; i++) {
        pid_t child = fork();
        if (!child)
            for (;;)
                close(open(i % 10 ? "." : "fifo", O_RDONLY));
        for (int j = 0; j < 3; j++)
            attach_and_detach(child);
        CHECK(kill(child, SIGKILL) == 0 && WIFSIGNALED(wait_for(child, 0)));
    }
    pid_t child = fork();
    if (!child) {
        CHECK(open("fifo", O_RDONLY) >= 0);
        change_files(NULL);
        _exit(0);
    }
    attach_and_detach(child);
    CHECK(open("fifo", O_WRONLY) >= 0 && wait_for(child, 0) == 0);
}

static void trace_me(void)
{
    for (int i = 0; i < 50; i++) {
        pid_t child = fork();
        if (!child)
            _exit(ptrace(PTRACE_TRACEME, 0, 0, 0) < 0 || raise(SIGUSR1));
        CHECK(WSTOPSIG(wait_for(child, 0)) == SIGUSR1 && ptrace(PTRACE_CONT, child, 0, 0) == 0);
        CHECK(wait_for(child, 0) == 0);
    }
}

int main(int count, char **words)
{
#define CASE(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = { CASE(file_calls),
                  CASE(forks),
                  CASE(waits_stay_interruptible),
                  CASE(ignored_signals_end_no_wait),
                  CASE(ignored_signals_shorten_no_transfer),
                  CASE(a_closed_pipe_ends_a_write),
                  CASE(stop_and_continue),
                  CASE(a_handlers_interruption_stands),
                  CASE(exec_by_a_thread),
                  CASE(a_debugger_comes_and_goes),
                  CASE(trace_me) };
    for (size_t i = 0; count == 2 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(words[1], cases[i].name) == 0) {
            cases[i].run();
            return puts("ok") < 0;
        }
    }
    return 2;
}
