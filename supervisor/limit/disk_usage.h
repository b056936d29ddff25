/* disk_usage.h - how much the files that a run writes have grown, wherever they are. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

struct disk_usage;

struct disk_usage *disk_new(void);
void disk_free(struct disk_usage *disk);

/* Starts to track a file that has just been opened for writing. Returns 0 or -errno. */
int disk_track(struct disk_usage *disk, int fd);

/* The run has removed the file's last name. The undo journal may have given it another. */
void disk_note_deletion(struct disk_usage *disk, const struct stat *info);

/* The growth now. A deleted file counts while it can be written. */
int64_t disk_measure(struct disk_usage *disk);

/* Quicker where many files are open: a true result may then be from an earlier measurement. */
bool disk_has_room(struct disk_usage *disk, int64_t max);

/* Whether a process has open one of the files that grew between the last two disk_measure calls. */
bool disk_is_filled_by(struct disk_usage *disk, pid_t pid);
