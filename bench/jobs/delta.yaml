name: delta
description: What has changed between two days' orders.
parameters:
  data: {description: the directory of TPC-H CSV files}
  out: {description: the file to write}
stages:
  yesterday:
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
  today:
    type: read_file
    path: ${data}/orders_after.csv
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
  changes:
    type: change_capture
    before: yesterday
    after: today
    keys: o_orderkey
  result:
    type: write_file
    input: changes
    path: ${out}
    header: false
