# sql CONNECTION STATEMENTS
sql() {
    BLOCK="sql: {type: write_database, connection: $1, before_sql: \"$2\"}" stages
}

# selects CONNECTION QUERY LINE...
selects() {
    BLOCK="rows: {type: read_database, connection: $1, query: \"$2\"}" stages "$(written rows)"
    holds rows.csv "${@:3}"
}

changed_rows() {
    put connections.yaml 'shop: {driver: sqlite, path: shop.db}' 'warehouse: {driver: sqlite, path: warehouse.db}'
    table='CREATE TABLE orders (order_id INTEGER PRIMARY KEY, changed_at INTEGER)'
    sql warehouse "$table"
    sql shop "$table; INSERT INTO orders VALUES (1, 10), (2, 20)"
    stages
    sql shop 'UPDATE orders SET changed_at = 30 WHERE order_id = 1; UPDATE orders SET changed_at = 5 WHERE order_id = 2'
    stages
    selects warehouse 'SELECT changed_at FROM orders ORDER BY order_id' changed_at 30 20
}

# The whole file is read, but only its SQLite connection leads anywhere.
connections() {
    put connections.yaml "$BLOCK"
    sql scratch 'CREATE TABLE t (n INTEGER); INSERT INTO t VALUES (1)'
    selects scratch 'SELECT n FROM t' n 1
}

sparse() {
    put connections.yaml 'warehouse: {driver: sqlite, path: sparse.db}'
    sql warehouse "CREATE TABLE customers (id INTEGER, name TEXT); INSERT INTO customers VALUES (1, 'Ada');
        CREATE TABLE rates (currency TEXT, day DATE, rate INTEGER); INSERT INTO rates VALUES ('EUR', '2026-03-01', 2)"
    put in.csv customer,currency,due 1,EUR,2026-03-01 1,USD,2026-03-01
    BLOCK=$(printf 'named:\n  type: lookup\n  input: in\n' && sed 's/^/  /' <<<"$BLOCK") \
        stages 'in: {type: read_file, path: in.csv, columns: {customer: int64, currency: string, due: date}}' \
        "$(written named)" "$(written named.rejects)"
    holds named.csv customer,currency,due,name,rate 1,EUR,2026-03-01,Ada,2
}
