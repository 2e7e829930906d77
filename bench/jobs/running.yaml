name: running
description: Each customer's orders, numbered, with a running total.
parameters:
  data: {description: the directory of TPC-H CSV files}
  out: {description: the file to write}
stages:
  orders:
    type: read_file
    path: ${data}/orders.csv
    columns:
      o_orderkey: int64
      o_custkey: int64
      o_orderstatus: string
      o_totalprice: decimal[15,2]
      o_orderdate: date
      o_orderpriority: string
      o_clerk: string
      o_shippriority: int32
      o_comment: string
  totals:
    type: transformer
    input: orders
    partition_by: o_custkey
    order_by: [o_orderdate, o_orderkey]
    variables:
      spent:
        type: decimal[18,2]
        from: spent + o_totalprice
    columns:
      o_custkey: o_custkey
      o_orderkey: o_orderkey
      o_orderdate: o_orderdate
      nth: RowNumber()
      spent: spent
  result:
    type: write_file
    input: totals
    path: ${out}
    header: false
