#!/usr/bin/env bash
# Runs a command N times, counts its failures, and keeps the output of one passing and one failing run.
set -u
if [[ $# -lt 2 || ! $1 =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: repeat.sh N COMMAND..." >&2
    exit 2
fi
runs=$1
shift
folder=$(mktemp -d)
failures=0
for ((run = 1; run <= runs; run++)); do
    if "$@" >"$folder/last" 2>&1; then
        mv "$folder/last" "$folder/passed.log"
    else
        failures=$((failures + 1))
        mv "$folder/last" "$folder/failed.log"
    fi
done
echo "$failures of $runs runs failed. Output:" "$folder"/*.log
[[ $failures -eq 0 ]]
