/* run_lifecycle.h - records that a run starts and ends, and notices one whose supervisor has died.
 * For audit/ alone. */
#pragma once

#include "audit/store/append.h"
#include "audit/store/runs.h"

/* Fills run->id. The run counts as live for as long as the descriptor in *sign stays open. */
void life_start(struct append *append, struct audit_run *run, int *sign);

/* Seals the run's chain, as the run table has it, into the ledger. */
void life_end(struct append *append, int64_t run, const char *state, int status);

bool life_is_live(struct audit *audit, int64_t run);
