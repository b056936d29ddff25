/* undo_fixture.h - a folder whose changes go through a recorder as the broker's would. */
#pragma once

#include "audit/undo/undo.h"
#include "tests/unit/unit.h"

enum { HANDLES = 4, MAPPED = 64 };

struct world {
    char root[64];
    char *work;
    struct audit_run run;
    struct journal_dir journal;
    struct recorder recorder;
    bool recording;
    unsigned seed;
    uint64_t step;    /* that makes the changes */
    const char *zone; /* the folder of random changes, if that is not `work` */
    int fds[HANDLES];
    char *mappings[HANDLES];
};

unsigned roll(struct world *world, unsigned sides);
void open_world(struct world *world, unsigned seed);
void start_recording(struct world *world, int64_t cap);
void stop_recording(struct world *world, bool killed);
void close_world(struct world *world);
struct journal_name pin(const char *path);
int perform(struct world *world, struct journal_change change, const char *at, const char *from);
void random_step(struct world *world);
char *snapshot(const char *folder, bool times);
void drop_handle(struct world *world, unsigned slot);
void interrupt_undo(struct world *world, struct undo_options options);

/* Plays each seed. UNDO_SEEDS asks for more of them, and UNDO_FIRST_SEED for others. */
void play_seeds(void (*play)(unsigned seed));
