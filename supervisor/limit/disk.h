/* disk.h - how much the files that a run writes have grown, wherever they are. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct disk;

struct disk *disk_new(void);
void disk_free(struct disk *disk);

/* Starts to follow a file that has just been opened for writing. Returns 0 or -errno. */
int disk_follow(struct disk *disk, int fd);

/* The growth as last measured, and as it is now. A deleted file no longer counts. */
int64_t disk_growth(struct disk *disk);
int64_t disk_measure(struct disk *disk);

/* Whether a process has open one of the files that grew between the last two measurements. */
bool disk_is_filled_by(struct disk *disk, pid_t pid);
