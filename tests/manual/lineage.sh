rm -r examples
put stage.yaml 'stages:' '  orders: {type: read_file, path: landing/orders.csv, columns: {price: int64, quantity: int64}}' \
    '  priced: {type: transformer, input: orders, variables: {gross: price * quantity}, columns: {amount: gross * 2}}' \
    '  staged: {type: write_data_set, input: priced, path: work/orders.ds}'
put load.yaml 'stages:' '  staged: {type: read_data_set, path: work/orders.ds}' \
    '  totals: {type: aggregator, input: staged, columns: {revenue: Sum(amount)}}' \
    '  sales: {type: write_database, input: totals, connection: dw, table: main.sales}'
put report.yaml 'stages:' '  top: {type: read_database, connection: dw, query: SELECT revenue FROM SALES, columns: {revenue: int64}}' \
    "  $(written top)"
