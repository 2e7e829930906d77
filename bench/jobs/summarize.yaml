name: summarize
description: An aggregation with few groups.
parameters:
  data: {description: the directory of TPC-H CSV files}
  out: {description: the file to write}
stages:
  lineitem:
    type: read_file
    path: ${data}/lineitem.csv
    columns:
      l_orderkey: int64
      l_partkey: int64
      l_suppkey: int64
      l_linenumber: int32
      l_quantity: decimal[15,2]
      l_extendedprice: decimal[15,2]
      l_discount: decimal[15,2]
      l_tax: decimal[15,2]
      l_returnflag: string
      l_linestatus: string
      l_shipdate: date
      l_commitdate: date
      l_receiptdate: date
      l_shipinstruct: string
      l_shipmode: string
      l_comment: string
  totals:
    type: aggregator
    input: lineitem
    group_by: [l_returnflag, l_linestatus]
    columns:
      quantity: Sum(l_quantity)
      net: Sum(l_extendedprice * (1 - l_discount))
      first_ship: Min(l_shipdate)
      n: Count()
  result:
    type: write_file
    input: totals
    path: ${out}
    header: false
