/* many_writes FOLDER: for each number read, that many threads each make a file in a folder of
 * their own, FOLDER/N. */
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *make_file(void *path)
{
    open(path, O_WRONLY | O_CREAT, 0600);
    free(path);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 17);
    char line[32], path[PATH_MAX];
    for (long made = 0; argc == 2 && fgets(line, sizeof line, stdin);) {
        for (long end = made + strtol(line, NULL, 10); made < end; made++) {
            pthread_t thread;
            snprintf(path, sizeof path, "%s/%ld/file", argv[1], made);
            if (pthread_create(&thread, &small, make_file, strdup(path)) != 0)
                return 1;
        }
    }
    return 0;
}
