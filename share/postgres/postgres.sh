#!/bin/sh
# Starts an empty PostgreSQL server inside a run, for the `postgres` profile. gatehouse sets the PG
# variables, and puts these before the script: `flat`, which is empty except in flat isolation, and
# `shim`, the library of postgres_shim.c in base64.
set -eu
: "${flat=}" "${shim:?}"

# The one on PATH, else the newest of those that Debian and PostgreSQL's own packages keep apart.
find_programs() {
    for program in "$(command -v initdb)" "${CONDA_PREFIX:-/usr/local/pgsql}/bin/initdb" \
        $(printf '%s\n' /usr/lib/postgresql/*/bin/initdb /usr/pgsql-*/bin/initdb | sort -rV); do
        if [ -x "$program" ] && program=$(readlink -f "$program") && [ -x "${program%/*}/postgres" ]; then
            echo "${program%/*}"
            return
        fi
    done
    echo "PostgreSQL's server is not installed. Install the package postgresql (postgresql-server" >&2
    echo "on Fedora), or put the folder that holds initdb on PATH." >&2
    return 127
}

programs=$(find_programs)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/gatehouse-postgres
umask 077
mkdir -p "$cache" "${PGDATA%/*}"

preload=
if [ -n "$flat" ] || [ "$(id -u)" = 0 ] || ! id -un >/dev/null 2>&1; then
    written=$(mktemp "$cache/shim.XXXXXX")
    echo "$shim" | base64 -d >"$written"
    mv -f "$written" "$cache/shim.so"
    # LD_PRELOAD cannot hold a path with a space in it.
    preload=shim.so
    export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$cache"
fi

# Runs a statement before the server starts.
run_sql() {
    printf '%s\n' "$1" | LD_PRELOAD=$preload "$programs/postgres" --single -F -c exit_on_error=on \
        -c log_min_messages=error postgres >/dev/null
}

quote() {
    printf '%s%s%s' "$1" "$(printf %s "$2" | sed "s/$1/&&/g")" "$1"
}

make_cluster() {
    locale=C
    [ "$(LC_ALL=C.UTF-8 locale charmap 2>/dev/null)" != UTF-8 ] || locale=C.UTF-8
    LC_ALL=C LD_PRELOAD=$preload "$programs/initdb" --no-sync --wal-segsize=1 --auth=trust \
        --encoding=UTF8 --locale=$locale --username="$PGUSER" >/dev/null
    [ "$PGDATABASE" = postgres ] || run_sql "CREATE DATABASE $(quote '"' "$PGDATABASE")"
}

# Unpacking a cluster is several times faster than making one, so the project's first run keeps it.
key=$({ stat -c '%n %s %Y' "$programs/postgres" && echo "$PGUSER/$PGDATABASE"; } | cksum | tr ' ' -)
mkdir "$PGDATA"
if ! tar -xmf "$cache/$key.tar" -C "$PGDATA" --no-same-owner 2>/dev/null; then
    rm -rf "$PGDATA"
    make_cluster
    written=$(mktemp "$cache/cluster.XXXXXX")
    if tar -cf "$written" -C "$PGDATA" .; then
        mv -f "$written" "$cache/$key.tar"
    else
        rm -f "$written"
    fi
fi

# In a network of its own only the run connects from 127.0.0.1, since a published port's clients come
# from 127.0.0.2. So a project whose settings have some other password works as it is.
{
    echo 'local all all trust'
    [ -n "$flat" ] || echo 'host all all 127.0.0.1/32 trust'
    echo 'host all all all md5'
} >"$PGDATA/pg_hba.conf"
run_sql "ALTER ROLE CURRENT_USER PASSWORD $(quote "'" "$PGPASSWORD")"

# The data ends with the run, so nothing is written through to the disk.
export LD_PRELOAD="$preload"
exec "$programs/postgres" -F -h 127.0.0.1 -p "$PGPORT" -k "${PGDATA%/*}" \
    -c synchronous_commit=off -c full_page_writes=off -c max_wal_size=64MB -c min_wal_size=2MB
