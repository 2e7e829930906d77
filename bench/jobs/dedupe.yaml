name: dedupe
description: The latest shipment of each part and supplier.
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
  latest:
    type: remove_duplicates
    input: lineitem
    keys: [l_partkey, l_suppkey]
    order_by: [l_shipdate desc, l_orderkey, l_linenumber]
  shipments:
    type: copy
    input: latest
    columns: [l_partkey, l_suppkey, l_shipdate, l_orderkey, l_linenumber, l_extendedprice]
  result:
    type: write_file
    input: shipments
    path: ${out}
    header: false
