cp "$SCRATCH/sales.dsx" .
put orders.csv region,year,amount north,2024,1200 south,2024,7
put totals.csv region,year,amount north,2024,1201 south,2024,7
put in.csv n,note 1,one 2, 3,three
put job.yaml 'stages:' '  in: {type: read_file, path: in.csv, columns: {n: int32, note: nullable string}}' \
    '  shares: {type: transformer, input: in, add: {share: n / 6}}' "  $(written shares)"

kept_test() {
    put tests/sales.test.yaml "$BLOCK"
    put tests/orders.csv customer,amount 1,5
    put tests/customers.csv id,region 1,north
    put tests/totals.csv region,amount,year,loaded_at north,5,2024,2000-01-01
    put jobs/sales.yaml 'parameters: {year: {type: int32}}' 'stages:' \
        '  orders: {type: read_file, path: /landing/orders.csv, columns: {customer: int64, amount: int64}}' \
        '  named: {type: lookup, input: orders, references: [{keys: {customer: id},' \
        '    sparse: {connection: shop, table: customers, columns: {id: int64, region: string}}}]}' \
        '  dated: {type: transformer, input: named, columns: {region: region, amount: amount, year: year, loaded_at: CurrentDate()}}' \
        '  totals: {type: write_file, input: dated, path: /reports/totals.csv}'
    tutti test tests
}
