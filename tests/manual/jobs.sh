row='stages: {row: {type: row_generator, rows: 1, columns: {n: int8}}, out: {type: write_file, input: shown, path: out.csv},'

parameters() {
    ARGUMENTS='-p day=2026-03-01' job "$row" \
        '  shown: {type: transformer, input: row, columns: {a: file, b: limit + 1, c: region, d: day}}}'
    holds out.csv a,b,c,d data/in.csv,101,eu,2026-03-01
}

secret() {
    DB_PASSWORD=swordfish prints '********' job "$row" '  seen: {type: peek, input: shown},' \
        '  shown: {type: transformer, input: row, columns: {a: password}}}'
}

partitioning() {
    stages "orders: $ORDERS" 'sorted: {type: sort, input: spread, per_partition: true, keys: amount desc}' \
        'amounts: {type: transformer, input: gathered, columns: [amount]}' "$(written amounts)"
    holds amounts.csv amount 1200.50 640.00 250.00 99.99 80.00 15.75
}

container() {
    stages "orders: $ORDERS"
    holds <(cut -d, -f1 large.csv) order 1001 1002 1005
}
