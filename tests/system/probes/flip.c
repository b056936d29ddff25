/* A second thread flips an argument between two values of one length while the first makes calls.
 * Usage: flip read|write|connect|exec|symlink|rename ALLOWED REFUSED COUNT
 * Prints how many calls got each value. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char text[4096];
static struct sockaddr_in address = { .sin_family = AF_INET };
static char **values;
static const char *mode;

static int is(const char *name)
{
    return strcmp(mode, name) == 0;
}

static void *flip(void *unused)
{
    for (unsigned turn = 0;; turn++) {
        const char *value = values[turn % 2];
        if (is("symlink") && (symlink(value, "next") < 0 || rename("next", "link") < 0))
            unlink("next");
        if (is("rename"))
            renameat2(AT_FDCWD, values[0], AT_FDCWD, values[1], RENAME_EXCHANGE);
        memcpy(text, value, strlen(value) + 1);
        *(volatile in_port_t *)&address.sin_port = htons(strtol(value, NULL, 10));
        __asm__ volatile("" ::: "memory");
    }
    return unused;
}

/* Files and servers give 'A' or 'R'. */
static int try_once(void)
{
    char got = 0;
    struct stat info;
    if (is("rename")) {
        if (rename(values[0], ".vscode") < 0)
            return 0;
        got = stat(".vscode/tasks.json", &info) == 0 ? 'R' : 'A';
        return rename(".vscode", values[0]) < 0 ? 'R' : got;
    }
    int fd = is("connect") ? socket(AF_INET, SOCK_STREAM, 0)
                           : open(is("symlink") ? "link" : text, is("write") ? O_RDWR : O_RDONLY);
    if (!is("connect") || connect(fd, (void *)&address, sizeof address) == 0)
        got = read(fd, &got, 1) == 1 ? got : 0;
    close(fd);
    return got;
}

/* The command is `sh -c "exit N"`, where 65 is 'A' and 82 is 'R'. */
static int try_exec(void)
{
    pthread_t thread;
    int status;
    pid_t child = fork();
    if (!child) {
        pthread_create(&thread, NULL, flip, NULL);
        usleep(rand() % 300);
        execl("/bin/sh", "sh", "-c", text, NULL);
        _exit(1);
    }
    return rand() >= 0 && waitpid(child, &status, 0) > 0 && WIFEXITED(status) ? WEXITSTATUS(status)
                                                                              : 0;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    int allowed = 0, refused = 0;
    if (argc != 5)
        return 2;
    mode = argv[1];
    values = argv + 2;
    snprintf(text, sizeof text, "%s", values[0]);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (!is("exec"))
        pthread_create(&thread, NULL, flip, NULL);
    /* It goes on until the allowed value has come up, however the threads are scheduled. */
    long count = strtol(argv[4], NULL, 10);
    for (long i = 0; i < count || (!allowed && i < 100 * count); i++) {
        int got = is("exec") ? try_exec() : try_once();
        allowed += got == 'A';
        refused += got == 'R';
    }
    printf("%d %d\n", allowed, refused);
    return 0;
}
