name: late_orders
description: Charges one percent a day on late orders, and sets aside orders from unknown customers.
parameters:
  dir: ${job.directory}/data
  out: out
stages:
  orders:
    type: read_file
    path: ${dir}/orders.csv
    columns:
      order: int64
      customer: int64
      amount: decimal[12,2]
      due: date
      shipped: nullable date
  customers:
    type: read_file
    path: ${dir}/customers.csv
    columns:
      id: int64
      name: string
  named:
    type: lookup
    input: orders
    references:
      - {input: customers, keys: {customer: id}, if_missing: reject}
  late:
    type: transformer
    input: named
    variables:
      days: DaysSinceFromDate(shipped, due)
    where: days > 0
    columns:
      order: order
      customer: UpCase(Trim(name))
      penalty: amount * 0.01 * days
  report:
    type: write_file
    input: late
    path: ${out}/late.csv
  unknown_customers:
    type: write_file
    input: named.rejects
    path: ${out}/unknown.csv
