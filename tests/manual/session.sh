# Starts the session of $PAGE, and has the steps that tests/product/manual/session.rs makes of its blocks.
set -e -o pipefail
exec </dev/null >>"$SCRATCH/log" 2>&1
export HOME=$SCRATCH/home LANG=C.UTF-8
mkdir "$HOME"
cp -r "$ROOT/examples" .
rm -rf examples/*/out
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT

# at LINE: what follows is for the text on that line of the page.
at() {
    echo "$1" >"$SCRATCH/line"
    : >"$SCRATCH/log"
    AT=$SCRATCH/$1
    BLOCK=$(<"$AT")
}

# typed STATUS: runs a command of a transcript.
typed() {
    local status=0
    . "$AT" >"$AT.out" 2>&1 || status=$?
    [ "$status" = "$1" ] || fail "it exited with $status, not $1"
}

# A file's time of access shows whether anything has read it since it was saved.
declare -A saved
save() {
    local path
    path=$(realpath -m "$1")
    was_read "$path"
    put "$path" "$BLOCK"
    touch -a -d @0 "$path"
    saved[$path]=${AT##*/}
}

was_read() {
    [ -n "${saved[$1]}" ] && [ "$(stat -c %X "$1")" = 0 ] || return 0
    # Some file systems keep no such times.
    cat "$1" >/dev/null
    [ "$(stat -c %X "$1")" = 0 ] || { at "${saved[$1]}" && fail "nothing reads $1"; }
}

finish() {
    for path in "${!saved[@]}"; do was_read "$path"; done
    touch "$SCRATCH/finished"
}

. "$ROOT/tests/manual/common.sh"
if [ -f "$ROOT/tests/manual/$PAGE.sh" ]; then . "$ROOT/tests/manual/$PAGE.sh"; fi
