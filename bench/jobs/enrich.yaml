name: enrich
description: A fact load, with one Join and two Lookups.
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
  customer:
    type: read_file
    path: ${data}/customer.csv
    columns:
      c_custkey: int64
      c_name: string
      c_address: string
      c_nationkey: int64
      c_phone: string
      c_acctbal: decimal[15,2]
      c_mktsegment: string
      c_comment: string
  part:
    type: read_file
    path: ${data}/part.csv
    columns:
      p_partkey: int64
      p_name: string
      p_mfgr: string
      p_brand: string
      p_type: string
      p_size: int32
      p_container: string
      p_retailprice: decimal[15,2]
      p_comment: string
  ordered:
    type: join
    input: lineitem
    with:
      - {input: orders, keys: {l_orderkey: o_orderkey}}
  described:
    type: lookup
    input: ordered
    references:
      - {input: customer, keys: {o_custkey: c_custkey}, if_missing: drop}
      - {input: part, keys: {l_partkey: p_partkey}, if_missing: drop}
  facts:
    type: copy
    input: described
    columns: [l_orderkey, l_linenumber, o_orderdate, c_name, c_mktsegment, p_brand, p_type, l_quantity, l_extendedprice]
  result:
    type: write_file
    input: facts
    path: ${out}
    header: false
