#!/usr/bin/env bash
# Brings up a conductor and three hosts with Compose, and runs an example on them.
#   deploy/demo.sh          leaves the cluster running
#   deploy/demo.sh --test   uses a cluster of its own, checks the result and takes that cluster down
#   deploy/demo.sh --down   takes the cluster down, with its data
# The image is made from $TUTTI_BINARY, or else from a release build. $TUTTI_IMAGE names one to use in its place.
set -euo pipefail
deploy=$(cd "$(dirname "$0")" && pwd)
mode=${1:-}
case $#:$mode in 0: | 1:--test | 1:--down) ;; *) sed -n '2,6s/^# //p' "$0" >&2 && exit 2 ;; esac
docker info >/dev/null || { echo "deploy/demo.sh needs a running Docker engine" >&2 && exit 1; }

project=tutti
[ "$mode" = --test ] && project=tutti-test-$$
compose=(docker compose)
docker compose version >/dev/null 2>&1 || compose=(docker-compose)
compose+=(--project-name "$project" --file "$deploy/compose.yaml")
[ "$mode" = --down ] && exec "${compose[@]}" down --volumes

made_image=
finish() {
    "${compose[@]}" down --volumes --timeout 5
    [ -z "$made_image" ] || docker image rm "$made_image" >/dev/null
}
[ "$mode" = --test ] && trap finish EXIT

if [ -z "${TUTTI_IMAGE:-}" ]; then
    # A release archive has the binary at its top, and no source.
    [ -f "$deploy/../Cargo.toml" ] || : "${TUTTI_BINARY:=$deploy/../tutti}"
    if [ -z "${TUTTI_BINARY:-}" ]; then
        (cd "$deploy/.." && cargo build --release --locked --bin tutti)
        TUTTI_BINARY=${CARGO_TARGET_DIR:-$deploy/../target}/release/tutti
    fi
    "$deploy/local-image.sh" "$TUTTI_BINARY" "$project"
    made_image=$project
    export TUTTI_IMAGE=$project
fi
docker image inspect "$TUTTI_IMAGE" >/dev/null

on() { "${compose[@]}" exec -T "$@"; }
"${compose[@]}" up --detach
for service in conductor host1 host2 host3; do
    on "$service" sh -c 'n=0; until tutti health 127.0.0.1:7702 2>/dev/null; do [ $((n += 1)) -lt 60 ] || exit; sleep 1; done' ||
        { "${compose[@]}" logs "$service" && exit 1; }
done

echo "== The input goes to host2 alone, and host3 alone gets the output directory"
tar -C "$deploy/../examples/late_orders/data" -c . | on host2 sh -c 'mkdir -p in && tar -C in -x'
on host3 mkdir -p out
"${compose[@]}" run --rm -T client run /examples/late_orders/job.yaml -p dir=in -p out=out
echo "== host3:/data/out/late.csv"
on host3 cat out/late.csv

if [ "$mode" != --test ]; then
    echo "== The cluster is up. Try: ${compose[*]} run --rm client runs list"
    echo "   To take it down: $0 --down"
    exit
fi
# What a run on one machine writes to a file.
alone() {
    docker run --rm --pull never --network none --volume "$deploy/../examples:/examples:ro" --entrypoint sh "$TUTTI_IMAGE" \
        -c "tutti run /examples/late_orders/job.yaml --nodes 1 -p dir=/examples/late_orders/data 2>/dev/null && cat $1"
}
for file in out/late.csv out/unknown.csv; do
    expected=$(alone $file)
    [ "$(wc -l <<<"$expected")" -gt 1 ]
    diff <(echo "$expected") <(on host3 cat $file)
done
for host in host1 host2; do on $host sh -c '[ ! -e out ]'; done
echo "== The cluster wrote what one machine writes, and only on host3"
