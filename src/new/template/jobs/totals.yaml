# yaml-language-server: $schema=../.schemas/job.schema.json
description: Adds up the orders of each customer
parameters:
  orders: data/orders.csv # another file: -p orders=FILE
stages:
  orders:
    type: read_file
    path: ${orders}
    columns: # `tutti infer FILE` prints these for any file
      customer: int64
      amount: decimal[12,2]
  totals:
    type: aggregator
    input: orders
    group_by: customer
    columns:
      orders: Count()
      spent: Sum(amount)
  ranked:
    type: sort
    input: totals
    keys: [spent desc]
  report:
    type: write_file
    input: ranked
    path: out/totals.csv
