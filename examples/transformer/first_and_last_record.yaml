description: Keeps the first and the last record of a file, on any number of nodes.
parameters:
  dir: ${job.directory}
  out: /dev/stdout
stages:
  sales:
    type: read_file
    path: ${dir}/sales.csv
  ends:
    type: transformer
    input: sales
    where: RowNumber() = 1 Or LastRow()
  result:
    type: write_file
    input: ends
    path: ${out}
