store() {
    stages "orders: $ORDERS"
}

read_back() {
    stages "$(written orders)"
    holds <(grep ,1, orders.csv) 1005,1,640.00,2026-02-27 1001,1,250.00,2026-03-02
}

keys() {
    put new.csv name Ada
    put dimension.csv customer_key 41
    stages 'new_customers: {type: read_file, path: new.csv}' "$(written keyed)" \
        'dimension: {type: read_file, path: dimension.csv, columns: {customer_key: int64}}'
    holds keyed.csv customer_key,name 42,Ada
}
