#!/bin/sh
# Makes the demo's home and its two projects, and starts a stand-in agent in each.
# Usage: start.sh GATEHOUSE ISOLATION PORT
set -eu
gatehouse=$1 isolation=$2 port=$3
scripts=$PWD

has() { command -v "$1" >/dev/null; }

# Makes the current folder a repository that has been pushed.
commit_all() {
    cp "$scripts/agent.sh" .
    has git || return 0
    printf '%s\n' .env remote drafts >.gitignore
    git init -q --template=
    git init -q --template= --bare remote
    git remote add origin remote
    git add .
    git commit -qm Start
    git push -q origin main
}

start() {
    "$gatehouse" run --detach --name "$1" --isolation "$isolation" \
        --rule 'host pkg.example.com 127.0.0.1' \
        --rule 'host stats.example.com 127.0.0.1' \
        --rule 'deny connect telemetry.example.com' \
        -- sh agent.sh "$1" "$port" >/dev/null 2>"$scripts/errors" ||
        { cat "$scripts/errors" >&2 && exit 1; }
}

mkdir -p "$HOME/data/exports" "$HOME/src/web/drafts" "$HOME/src/api"
printf '[user]\nname = Demo\nemail = demo@example.com\n[init]\ndefaultBranch = main\n' \
    >"$HOME/.gitconfig"

cd "$HOME/src/web"
cp "$scripts/export.sh" .
echo 'A week of notes, in no commit.' >drafts/plan.md
commit_all
start web

# The batch is to be first in the queue.
"$gatehouse" pending --wait --run web >/dev/null

cd "$HOME/src/api"
echo 'serve --port 80' >server.sh
echo 'PAYMENT_KEY=not-a-real-key-4f9a1c0b7e2d' >.env
commit_all
start api
