# What the fixture of any page can use. $BLOCK is the text of the block in hand, and $ROOT the repository.
# $SCRATCH/sales.dsx is a DataStage export of sales.design.

fail() {
    echo "$1" >&2
    exit 1
}

# put FILE LINE...
put() {
    mkdir -p "$(dirname "$1")"
    printf '%s\n' "${@:2}" >"$1"
}

# holds FILE LINE...: the file has exactly these lines.
holds() {
    printf '%s\n' "${@:2}" | diff - "$1"
}

# prints TEXT COMMAND...: the command succeeds, and prints the text among the rest.
prints() {
    "${@:2}" 2>&1 | tee "$SCRATCH/printed"
    grep -qF -- "$1" "$SCRATCH/printed" || fail "that lacks: $1"
}

# job LINE...: runs the block and these further lines as the job block.yaml, with the words of $ARGUMENTS.
job() {
    put block.yaml "$BLOCK" "$@"
    tutti run block.yaml $ARGUMENTS
}

# stages STAGE...: the same for a block of stages. $TOP has the job's other keys.
stages() {
    local margin=${BLOCK%%[! ]*}
    BLOCK=$(echo "$TOP" && echo stages: && sed "s/^$margin/  /" <<<"$BLOCK") job "${@/#/  }"
}

# A stage that reads six orders.
ORDERS="{type: read_file, path: $PWD/examples/late_orders/data/orders.csv,
    columns: {order: int64, customer: int64, amount: 'decimal[12,2]', due: date}}"

# announced FILE PATTERN: waits for the sed pattern in the file, and prints its group.
announced() {
    for _ in {1..1200}; do
        sed -nE "s|.*$2.*|\1|p" "$1" | grep . && return
        sleep 0.05
    done
    fail "$(cat "$1")"
}

# serve COMMAND...: starts a service on a free loopback port until the session ends, and sets $ADDRESS.
serve() {
    local log
    log=$(mktemp -p "$SCRATCH")
    "$@" --listen 127.0.0.1:0 >"$log" 2>&1 &
    ADDRESS=$(announced "$log" 'is listening on ([0-9.:]+)')
}

# small_job FILE: writes a job that copies the orders to out/orders.csv.
small_job() {
    put "$1" "stages: {orders: $ORDERS, copy: {type: write_file, input: orders, path: out/orders.csv}}"
}

# written STAGE: a stage that writes those rows to STAGE.csv.
written() {
    echo "${1/./_}_file: {type: write_file, input: $1, path: $1.csv}"
}
