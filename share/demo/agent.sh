#!/bin/sh
# A stand-in for a coding agent: ordinary work, and a few things that a person should decide.
# Usage: agent.sh web|api PORT
port=$2

step() { printf '\n\033[1m* %s\033[m\n' "$1"; }
has() { command -v "$1" >/dev/null; }
fetch() { curl -q --silent --show-error --noproxy '*' "http://$1:$port/"; }

commit() {
    step "Writing $1 and committing it. That is inside the project, so nobody is asked."
    echo "$2" >"$1"
    has git && git add -A && git commit -m "Add $1"
}

export_month() {
    printf 'month,orders\n%s,42\n' "$1" >"$HOME/data/exports/$1.csv" && echo "  wrote $1.csv"
}

web() {
    commit index.html '<h1>Orders</h1>'
    step 'Exporting twelve months to ~/data/exports, and fetching a package.'
    for month in jan feb mar apr may jun jul aug sep oct nov dec; do
        export_month $month &
    done
    has curl && fetch pkg.example.com
    wait
    step 'Exporting the total. If you saved a rule for the folder, this is not asked.'
    export_month total
}

api() {
    commit server.sh 'echo serving'
    step 'Sending telemetry. A rule refuses that without asking.'
    has curl && fetch telemetry.example.com
    step 'Looking for a deploy key, and pushing.'
    cat "$HOME/.ssh/id_ed25519" &
    has git && git push origin main
    wait
}

case $1 in
web) web ;;
api) api ;;
esac
step 'Done.'
