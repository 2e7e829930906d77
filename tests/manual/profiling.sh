put customers.csv branch,account 1,1 1,2 2,1
put connections.yaml 'shop: {driver: sqlite, path: shop.db}'
put job.yaml 'parameters: {day: {type: date}}' 'stages:' "  orders: $ORDERS" \
    '  cleaned: {type: transformer, input: orders, columns: {total: {type: int8, from: customer * 20}}}' \
    '  set: {type: write_data_set, input: orders, path: orders.ds}' "  $(written cleaned.rejects)" \
    '  table: {type: write_database, input: cleaned, connection: shop, table: orders, table_action: create_if_missing}'
tutti run job.yaml -p day=2026-01-31

profile_stage() {
    stages 'customers: {type: read_file, path: customers.csv}'
    holds <(cut -d, -f1 out/columns.csv | head -3) column branch account
}
