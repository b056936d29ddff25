#!/bin/sh
# Makes the demo's home and its two projects, and starts a stand-in agent in each.
# Usage: start.sh GATEHOUSE ISOLATION PORT
set -eu
gatehouse=$1 isolation=$2 port=$3
scripts=$PWD

mkdir -p "$HOME/.ssh" "$HOME/data/exports"
echo 'Not a real key.' >"$HOME/.ssh/id_ed25519"
printf '[user]\nname = Demo\nemail = demo@example.com\n[init]\ndefaultBranch = main\n' \
    >"$HOME/.gitconfig"

for name in web api; do
    mkdir -p "$HOME/src/$name"
    cd "$HOME/src/$name"
    cp "$scripts/agent.sh" .
    if command -v git >/dev/null; then
        git init -q --template=
        git init -q --template= --bare remote
        git remote add origin remote
        echo remote >.gitignore
    fi
    "$gatehouse" run --detach --name "$name" --isolation "$isolation" \
        --rule 'host pkg.example.com 127.0.0.1' \
        --rule 'host telemetry.example.com 127.0.0.1' \
        --rule 'deny connect telemetry.example.com' \
        -- sh agent.sh "$name" "$port" >/dev/null
done
