description: Gives each sale its share of its region's total. A region's rows wait in the row cache for that total.
parameters:
  dir: ${job.directory}
  out: /dev/stdout
stages:
  sales:
    type: read_file
    path: ${dir}/sales.csv
    columns:
      sale: int64
      region: string
      amount: decimal[9,2]
  shares:
    type: transformer
    input: sales
    partition_by: region
    variables:
      saved: SaveInputRecord()
      total: total + amount
    loop:
      while: LastRow() And Iteration() <= saved
      variables:
        fetched: GetSavedInputRecord()
    add:
      percent: Round(amount * 100 / total, 2)
  in_order:
    type: sort
    input: shares
    keys: sale
  result:
    type: write_file
    input: in_order
    path: ${out}
