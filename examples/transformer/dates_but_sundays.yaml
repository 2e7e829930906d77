description: Every date from `first` to `last`, except the Sundays.
parameters:
  first: {type: date, default: 2024-02-24}
  last: {type: date, default: 2024-03-04}
  out: /dev/stdout
stages:
  one_row:
    type: row_generator
    rows: 1
    columns: {n: int32}
  days:
    type: transformer
    input: one_row
    loop:
      while: Iteration() <= DaysSinceFromDate(last, first) + 1
      variables:
        day: DateOffsetByDays(first, Iteration() - 1)
    where: WeekdayFromDate(day) <> 0
    columns:
      day: day
  result:
    type: write_file
    input: days
    path: ${out}
