description: The first and the last day of last month. `-p today=2024-03-15` pretends that it is another day.
parameters:
  today: {type: date, from: CurrentDate()}
  out: /dev/stdout
functions:
  StartOfMonth(day): DateFromComponents(YearFromDate(day), MonthFromDate(day), 1)
stages:
  one_row:
    type: row_generator
    rows: 1
    columns: {n: int32}
  bounds:
    type: transformer
    input: one_row
    variables:
      last_day: DateOffsetByDays(StartOfMonth(today), -1)
    columns:
      first_day: StartOfMonth(last_day)
      last_day: last_day
  result:
    type: write_file
    input: bounds
    path: ${out}
