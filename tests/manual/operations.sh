small_job job.yaml
small_job warehouse/load_orders.yaml
tutti project add warehouse

nodes() {
    mkdir -p data/tutti scratch fast
    sed -E "s#([[ \"])/#\1$PWD/#g" <<<"$BLOCK" >nodes
    tutti run job.yaml --config nodes --report report.json
    grep -q node1 report.json
}

handlers() {
    put titled.csv 'Orders of the day' '' order,amount 1,2
    job "stages: {rows: {type: read_file, path: titled.csv, columns: {order: int8, amount: int8}}, $(written rows)}"
    prints info tutti runs log --job block --id read_file.layout
}
