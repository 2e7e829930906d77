name: cleanse
description: A constraint, string functions, decimal arithmetic and a date comparison.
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
  cleansed:
    type: transformer
    input: lineitem
    where: l_quantity > 2
    columns:
      l_orderkey: l_orderkey
      l_linenumber: l_linenumber
      net: l_extendedprice * (1 - l_discount)
      punctual: If l_receiptdate > l_commitdate Then 'LATE' Else 'ON TIME'
      l_shipdate: l_shipdate
      route: DownCase(l_shipmode) || '/' || l_returnflag
      instruct: Left(l_shipinstruct, 7)
      note: UpCase(TrimLeadingTrailing(l_comment))
  result:
    type: write_file
    input: cleansed
    path: ${out}
    header: false
