#!/bin/sh
# Usage: make_sample.sh SAMPLER GATEHOUSE. Writes audit-v3.db, its backlog and its head.
set -eu
cd "$(dirname "$0")"
XDG_STATE_HOME=$(mktemp -d)
export XDG_STATE_HOME
trap 'rm -rf "$XDG_STATE_HOME"' EXIT
state=$XDG_STATE_HOME/gatehouse

install -D -m 600 audit-v2.db "$state/audit.db"
"$1"
install -m 644 "$state/audit.db" audit-v3.db
install -m 644 "$state/backlog-4" audit-v3.backlog
"$2" verify | sed -n 's/^head //p' >audit-v3.head
