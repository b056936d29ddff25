/* One kernel trap for each name; prints what went wrong, or "ok". Usage: traps NAME */
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <mqueue.h>
#include <pthread.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            printf("line %d: %s (%s)\n", __LINE__, #condition, strerror(errno));                   \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

static void put(const char *path, const char *text, mode_t mode)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
    CHECK(fd >= 0 && write(fd, text, strlen(text)) >= 0 && close(fd) == 0);
}

static void reap(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void write_then_exec(void)
{
    for (int i = 0; i < 100; i++) {
        put("script", "#!/bin/true\n", 0755);
        pid_t child = fork();
        if (!child)
            CHECK(execl("./script", "script", NULL) == 0);
        reap(child);
    }
}

static void closed_lock(void)
{
    put("lock", "", 0644);
    for (int i = 0; i < 2000; i++) {
        int fd = open("lock", i % 4 ? O_RDONLY : O_RDWR);
        CHECK(fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && close(fd) == 0);
    }
}

static void no_descriptors(void)
{
    struct stat info;
    put("kept", "text", 0644);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, 3 }) == 0);
    CHECK(open("kept", O_WRONLY | O_TRUNC) < 0 && errno == EMFILE);
    CHECK(open("kept", O_RDONLY) < 0 && errno == EMFILE);
    CHECK(open("new", O_WRONLY | O_CREAT | O_EXCL, 0644) < 0 && errno == EMFILE);
    CHECK(stat("kept", &info) == 0 && info.st_size == 4 && stat("new", &info) < 0 &&
          errno == ENOENT);
}

static void openat2_path(void)
{
    struct open_how how = { .flags = O_PATH | O_DIRECTORY, .resolve = RESOLVE_BENEATH };
    CHECK(mkdir("sub", 0755) == 0);
    int fd = syscall(SYS_openat2, AT_FDCWD, "sub", &how, sizeof how);
    CHECK(fd >= 0 && mkdirat(fd, "inner", 0755) == 0);
    CHECK(syscall(SYS_openat2, fd, "../sub", &how, sizeof how) < 0 && errno == EXDEV);
}

static volatile sig_atomic_t alarms;

static void on_alarm(int signal)
{
    (void)signal;
    if (++alarms == 3 && !fork())
        _exit(open("fifo", O_WRONLY) < 0);
}

static void fifo_signals(void)
{
    const struct itimerval often = { { 0, 20000 }, { 0, 20000 } };
    CHECK(mkfifo("fifo", 0600) == 0);
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
    setitimer(ITIMER_REAL, &often, NULL);
    CHECK(open("fifo", O_RDONLY) < 0 && errno == EINTR && alarms);
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm, .sa_flags = SA_RESTART }, NULL);
    CHECK(open("fifo", O_RDONLY) >= 0 && alarms >= 3);
}

static void ignore(int signal)
{
    (void)signal;
}

static void killed_fifo_reader(void)
{
    CHECK(mkfifo("fifo", 0600) == 0);
    pid_t child = fork();
    if (!child) {
        ualarm(50000, 0);
        _exit(open("fifo", O_RDONLY));
    }
    CHECK(waitpid(child, NULL, 0) == child);
    CHECK(open("fifo", O_WRONLY | O_NONBLOCK) < 0 && errno == ENXIO);
}

static void killed_fifo_writer(void)
{
    CHECK(mkfifo("fifo", 0600) == 0);
    pid_t child = fork();
    if (!child) {
        ualarm(50000, 0);
        _exit(open("fifo", O_WRONLY));
    }
    CHECK(waitpid(child, NULL, 0) == child);
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore }, NULL);
    ualarm(20000, 20000);
    CHECK(open("fifo", O_RDONLY) < 0 && errno == EINTR);
}

/* More readers than there are cores wait for their writer, which must still be served. */
static void many_fifo_readers(void)
{
    char name[16];
    pid_t children[40];
    for (int i = 0; i < 40; i++) {
        snprintf(name, sizeof name, "fifo%d", i);
        CHECK(mkfifo(name, 0600) == 0);
        if (!(children[i] = fork()))
            _exit(read(open(name, O_RDONLY), name, 2) != 2);
    }
    for (int i = 0; i < 40; i++) {
        snprintf(name, sizeof name, "fifo%d", i);
        put(name, "go", 0);
        reap(children[i]);
    }
}

/* A relative path starts at the folder itself, whatever that is called just now. */
static void moving_folder(void)
{
    CHECK(mkdir("a", 0755) == 0 && mkdir("b", 0755) == 0);
    put("a/both", "a", 0644);
    put("a/mine", "a", 0644);
    put("b/both", "b", 0644);
    int top = open(".", O_PATH);
    CHECK(chdir("a") == 0);
    pid_t movers[3];
    for (int i = 0; i < 3; i++)
        if (!(movers[i] = fork()))
            for (;;)
                renameat2(top, "a", top, "b", RENAME_EXCHANGE);
    for (int i = 0; i < 4000; i++) {
        char content = 0;
        int fd = open(i % 2 ? "both" : "mine", O_RDONLY);
        CHECK(fd >= 0 && read(fd, &content, 1) == 1 && content == 'a' && close(fd) == 0);
    }
    for (int i = 0; i < 3; i++)
        kill(movers[i], SIGKILL);
}

static void closed_ancestor(void)
{
    CHECK(mkdir("a", 0755) == 0 && mkdir("a/b", 0755) == 0 && chdir("a/b") == 0);
    put("file", "", 0644);
    CHECK(chmod("..", 0) == 0 && open("file", O_RDONLY) >= 0);
    CHECK(open("missing", O_RDONLY) < 0 && errno == ENOENT);
}

static void self_by_symlink(void)
{
    char path[4096];
    char text[32] = "";
    CHECK(symlink("/proc/self", "self") == 0 && getcwd(path, sizeof path - 32));
    snprintf(path + strlen(path), 32, "/self/stat");
    CHECK(read(open(path, O_RDONLY), text, sizeof text - 1) > 0);
    CHECK(strtol(text, NULL, 10) == getpid());
}

static void leases(void)
{
    sigset_t broken;
    sigemptyset(&broken);
    sigaddset(&broken, SIGIO);
    sigprocmask(SIG_BLOCK, &broken, NULL);
    put("leased", "", 0644);
    int fd = open("leased", O_RDONLY);
    CHECK(fcntl(fd, F_SETLEASE, F_RDLCK) == 0);
    pid_t children[6];
    for (int i = 0; i < 6; i++)
        if (!(children[i] = fork()))
            _exit(close(fd) < 0 || open("leased", O_WRONLY) < 0);
    CHECK(sigwaitinfo(&broken, NULL) == SIGIO);
    for (int i = 0; i < 200; i++)
        put("other", "", 0644);
    CHECK(waitpid(-1, NULL, WNOHANG) == 0 && fcntl(fd, F_SETLEASE, F_UNLCK) == 0);
    for (int i = 0; i < 6; i++)
        reap(children[i]);
}

static void callers_limits(void)
{
    struct stat info;
    umask(027);
    put("masked", "", 0666);
    CHECK(stat("masked", &info) == 0 && (info.st_mode & 0777) == 0640);
    put("closed", "", 0);
    CHECK(open("closed", O_RDONLY) < 0 && errno == EACCES);
    signal(SIGXFSZ, SIG_IGN);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 1000, 1000 }) == 0);
    CHECK(truncate("masked", 2000) < 0 && errno == EFBIG);
}

static void deep_paths(void)
{
    char name[201] = { 0 };
    memset(name, 'd', 200);
    for (int i = 0; i < 30; i++)
        CHECK(mkdir(name, 0755) == 0 && chdir(name) == 0);
    put("file", "deep", 0644);
    CHECK(open("file", O_RDONLY) >= 0 && rename("file", "../up") == 0 && unlink("../up") == 0);
    CHECK(open(".env", O_WRONLY | O_CREAT, 0644) < 0 && errno == EACCES);

    /* A folder's path must not be remembered past a move. */
    CHECK(mkdir("one", 0755) == 0);
    int one = open("one", O_RDONLY);
    CHECK(mkdirat(one, "x", 0755) == 0 && unlinkat(one, "x", AT_REMOVEDIR) == 0);
    CHECK(rename("one", "two") == 0 && mkdirat(one, "moved", 0755) == 0);
}

static void unix_names(void)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    struct sockaddr_un bound;
    socklen_t size = sizeof bound;
    CHECK(getcwd(address.sun_path, 100));
    memcpy(strchr(address.sun_path, '\0'), "/s", 3);
    int server = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(bind(server, (void *)&address, sizeof address) == 0 && listen(server, 1) == 0);
    CHECK(getsockname(server, (void *)&bound, &size) == 0);
    CHECK(strcmp(bound.sun_path, address.sun_path) == 0);
    CHECK(connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&address, sizeof address) == 0);
}

static void message_queue(void)
{
    CHECK(mq_open("/queue", O_RDWR | O_CREAT, 0600, NULL) >= 0 && mq_unlink("/queue") == 0);
}

static void own_terminal(void)
{
    int master;
    char echoed;
    pid_t child = forkpty(&master, NULL, NULL, NULL);
    /* As mesg does, at a later tick of the clock than the terminal was made. */
    if (!child)
        _exit(usleep(20000) < 0 || fchmod(STDIN_FILENO, 0600) < 0 ||
              write(open("/dev/tty", O_WRONLY), "x", 1) != 1);
    CHECK(child > 0 && read(master, &echoed, 1) == 1 && echoed == 'x');
    reap(child);
    CHECK(open("/dev/tty", O_RDWR) < 0 && errno == ENXIO);
}

static void not_dumpable(void)
{
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
    put("file", "", 0644);
    CHECK(openat(open(".", O_RDONLY), "file", O_RDONLY) >= 0);
    execl("/bin/echo", "echo", "ok", NULL);
    CHECK(0);
}

static pthread_barrier_t together;

static void *open_once(void *path)
{
    pthread_barrier_wait(&together);
    int fd = open(path, O_RDONLY);
    CHECK(fd >= 0 && close(fd) == 0);
    return NULL;
}

static void many_threads(void)
{
    enum { COUNT = 10000 };
    static pthread_t threads[COUNT];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    pthread_barrier_init(&together, NULL, COUNT);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ COUNT + 9, COUNT + 9 }) == 0);
    for (int i = 0; i < COUNT; i++)
        CHECK(pthread_create(&threads[i], &small, open_once, "/etc/passwd") == 0);
    for (int i = 0; i < COUNT; i++)
        pthread_join(threads[i], NULL);
}

static pthread_barrier_t done;

static int read_in_own_folder(void *name)
{
    CHECK(mkdir(name, 0755) == 0 && chdir(name) == 0);
    put("name", name, 0644);
    pthread_barrier_wait(&together);
    char text[8] = "";
    int fd = open("name", O_RDONLY);
    CHECK(read(fd, text, sizeof text - 1) > 0 && strcmp(text, name) == 0 && close(fd) == 0);
    pthread_barrier_wait(&done);
    return 0;
}

/* More of them than the supervisor remembers. pthread_create would have them share one folder. */
static void threads_with_own_folders(void)
{
    enum { COUNT = 300, STACK = 32 << 10 };
    static char stacks[COUNT][STACK];
    static char names[COUNT][8];
    pthread_barrier_init(&together, NULL, COUNT);
    pthread_barrier_init(&done, NULL, COUNT + 1);
    for (int i = 0; i < COUNT; i++) {
        snprintf(names[i], sizeof names[i], "%d", i);
        CHECK(clone(read_in_own_folder, stacks[i] + STACK,
                    CLONE_VM | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD, names[i]) > 0);
    }
    pthread_barrier_wait(&done);
}

static void killed_in_calls(void)
{
    for (int i = 0; i < 200; i++) {
        pid_t child = fork();
        if (!child)
            for (ualarm(100 + i * 5, 0);; unlink("busy"))
                close(open("busy", O_RDWR | O_CREAT, 0644));
        CHECK(waitpid(child, NULL, 0) == child);
    }
}

static void *outlive_leader(void *leader)
{
    pthread_join(*(pthread_t *)leader, NULL);
    for (int i = 0; i < 100; i++) {
        int folder = open(".", O_RDONLY);
        int fd = openat(folder, "file", O_WRONLY | O_CREAT | O_EXCL, 0444);
        int pinned = openat(folder, "file", O_PATH);
        CHECK(fd >= 0 && fchmod(fd, 0400) == 0 && futimens(fd, NULL) == 0 && close(fd) == 0);
        CHECK(fchmod(fd, 0600) < 0 && errno == EBADF);
        CHECK(pinned >= 0 && fchmod(pinned, 0600) < 0 && errno == EBADF && close(pinned) == 0);
        CHECK(unlinkat(folder, "file", 0) == 0 && close(folder) == 0);
    }
    exit(puts("ok") < 0);
}

static void leader_gone(void)
{
    static pthread_t leader;
    pthread_t thread;
    leader = pthread_self();
    CHECK(pthread_create(&thread, NULL, outlive_leader, &leader) == 0);
    syscall(SYS_exit, 0);
}

static void leaderless_group(void)
{
    int ends[2];
    char byte;
    CHECK(pipe(ends) == 0);
    pid_t leader = fork();
    if (!leader)
        _exit(setpgid(0, 0) < 0 || (!fork() && pause()));
    reap(leader);
    CHECK(close(ends[1]) == 0 && killpg(leader, SIGKILL) == 0 && read(ends[0], &byte, 1) == 0);
}

static void unnamed_temporary(void)
{
    char link[32];
    char name[] = "/tmp/trapXXXXXX";
    int removed = mkstemp(name);
    CHECK(removed >= 0 && unlink(name) == 0 && fchmod(removed, 0400) == 0);
    int fd = open("/tmp", O_TMPFILE | O_RDWR, 0600);
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    CHECK(fd >= 0 && fchmod(fd, 0644) == 0);
    CHECK(linkat(AT_FDCWD, link, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0 && unlink(name) == 0);
}

static void other_name_removed(void)
{
    int fd = open("/tmp/first", O_WRONLY | O_CREAT, 0600);
    CHECK(link("/tmp/first", "/tmp/second") == 0 && unlink("/tmp/first") == 0);
    CHECK(fchmod(fd, 0644) == 0);
}

/* One process uses a name at the moment that another makes or removes it. */
static void shared_temporary_folder(void)
{
    char name[] = "/tmp/trapXXXXXX";
    CHECK(mkdtemp(name));
    pid_t child = fork();
    for (int i = 0; i < 1000; i++) {
        CHECK(mkdir(name, 0700) == 0 || errno == EEXIST);
        CHECK(chmod(name, 0700) == 0 || errno == ENOENT);
        CHECK(rmdir(name) == 0 || errno == ENOENT);
    }
    if (!child)
        _exit(0);
    reap(child);
}

/* Makes as many calls as each line of its input says, and then echoes the line. */
static void calls_on_demand(void)
{
    char line[32];
    while (fgets(line, sizeof line, stdin)) {
        for (long count = strtol(line, NULL, 10); count > 0; count -= 4) {
            CHECK(close(open("/etc/passwd", O_RDONLY)) == 0 && open("missing", O_RDONLY) < 0 &&
                  errno == ENOENT);
            CHECK(close(open("/dev/null", O_WRONLY)) == 0 && mkdir(".", 0) < 0 && errno == EEXIST);
        }
        fputs(line, stdout);
        fflush(stdout);
    }
}

int main(int argc, char **argv)
{
#define TRAP(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } traps[] = {
        TRAP(write_then_exec),
        TRAP(closed_lock),
        TRAP(no_descriptors),
        TRAP(openat2_path),
        TRAP(fifo_signals),
        TRAP(killed_fifo_reader),
        TRAP(leases),
        TRAP(callers_limits),
        TRAP(deep_paths),
        TRAP(unix_names),
        TRAP(message_queue),
        TRAP(own_terminal),
        TRAP(not_dumpable),
        TRAP(many_threads),
        TRAP(threads_with_own_folders),
        TRAP(killed_in_calls),
        TRAP(calls_on_demand),
        TRAP(other_name_removed),
        TRAP(leader_gone),
        TRAP(leaderless_group),
        TRAP(unnamed_temporary),
        TRAP(shared_temporary_folder),
        TRAP(killed_fifo_writer),
        TRAP(many_fifo_readers),
        TRAP(moving_folder),
        TRAP(closed_ancestor),
        TRAP(self_by_symlink),
    };
    for (size_t i = 0; argc == 2 && i < sizeof traps / sizeof *traps; i++)
        if (strcmp(argv[1], traps[i].name) == 0) {
            traps[i].run();
            return puts("ok") < 0;
        }
    return 2;
}
