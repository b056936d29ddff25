/* broker_state.h - what the broker's threads share. It lasts until the supervisor exits. */
#pragma once

#include "supervisor/broker/resolve/sandbox_fs.h"
#include "supervisor/decide/queue.h"
#include "supervisor/hooks/hook_server.h"
#include "supervisor/known/known_versions.h"
#include "supervisor/limit/limits.h"
#include "supervisor/net/net.h"
#include "supervisor/outside/outside_command.h"
#include "supervisor/process/tracer.h"
#include "supervisor/rules/setup.h"
#include "supervisor/undo/journal.h"
#include "supervisor/undo/lost_work.h"

#include <pthread.h>
#include <stdatomic.h>

/* The modules that serving a call uses. */
struct broker_deps {
    uv_loop_t *loop;
    const struct notices *notices;
    struct audit_writer *writer;
    struct launcher *launcher;
    const struct project *project;
    const struct audit_run *run;
    const struct settings *settings; /* as at the start */
    struct sandbox *sandbox;
    struct processes *processes;
    struct steps *steps;
    struct hook_server *hooks;
    struct decider *decider;
    struct queue *queue;
    struct pause *pause;
    struct tracer *tracer;
    struct limits *limits; /* NULL where none is set */
    struct net *net;
    const struct outside *outside;
    struct known_versions *known;
    struct lost_work *lost_work;
    bool ephemeral;
    const char *own_branch;  /* as in run_options */
    struct journal *journal; /* NULL with `undo off` or --ephemeral */
    struct setup *setup;

    /* As control_reload, on the loop thread. */
    void (*reload)(void (*reloaded)(int result, void *data), void *reloaded_data, void *data);
    void *data;
};

struct broker {
    struct broker_deps deps;
    struct sandbox_fs fs;
    struct blocked_calls *blocked_calls;
    struct staging *staging;
    struct reviewer *reviewer;
    struct credentials *credentials;
    struct secret_values *secret_values;
    struct own_files *own_files;
    struct stand_ins *stand_ins;
    struct worktree_guard *worktree; /* NULL without --worktree */
    struct pretended_ids *ids;       /* NULL in a run with no sudo */

    /* See agent_exec.h. */
    struct runner_folder *runner_folder;
    atomic_bool told_of_no_agent;
    pthread_mutex_t repositories; /* see call_lock_repositories */
    struct setup_watch *setup_watch;

    /* Whether a rename is harmless depends on what is being moved. So a rename holds this
     * exclusively, and whatever could put a directory or symlink at a name shares it. */
    pthread_rwlock_t names;
    atomic_uint folder_moves; /* counts each twice, and so is odd during one */
    atomic_int waiting_opens; /* of pinned files that can block */

    bool adds_and_replies_at_once; /* see install_fd_and_reply */

    /* Shared from the moment a caller is given a file until the broker's own copy is closed. */
    pthread_rwlock_t handing_over;

    atomic_bool told_of_hosts_file; /* see host_view_calls.c */

    /* See agent_links.c. */
    pthread_mutex_t expected_lock;
    struct hash_table expected_paths; /* by thread */

    /* See host_temporary.c. */
    pthread_mutex_t placeholder_lock;
    struct hash_table placeholders;
    atomic_bool has_placeholders;

    void (*finished)(void *data); /* see broker_finish */
    void *finished_data;

    atomic_bool loss_accepted; /* a person has agreed to changes that cannot be undone */

    /* Hashes of the connects that would repeat a refused one in the other address family. */
    atomic_ullong expected_retries[32];
};
