#!/bin/sh
# The demo project's own script. All that it writes and fetches is beyond the run's rules.
# Usage: export.sh PORT
for month in jan feb mar apr may jun jul aug sep oct nov dec; do
    printf 'month,orders\n%s,42\n' $month >"$HOME/data/exports/$month.csv" &
done
! command -v curl >/dev/null || curl -qsS -o charts.js "pkg.example.com:$1"
wait
