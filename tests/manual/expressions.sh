running_totals() {
    put orders.csv order,customer,placed,amount 1,7,2026-03-04,5 2,7,2026-03-01,10
    stages 'orders: {type: read_file, path: orders.csv, columns: {order: int64, customer: int64, placed: date, amount: int64}}' \
        "$(written running)"
    holds running.csv order,customer,placed,amount,nth,gap,spent 2,7,2026-03-01,10,1,,10 1,7,2026-03-04,5,2,3,15
}

own_functions() {
    put shared.yaml 'functions:' '  Twice(n): n * 2'
    job 'stages:' '  row: {type: row_generator, rows: 1, columns: {n: int8}}' "  $(written called)" \
        "  called: {type: transformer, input: row, columns: {a: 'Gross(Twice(5), 0.25)', b: \"Initial(' ada')\", c: day < CurrentDate()}}"
    holds called.csv a,b,c 12.50,A,true
}
