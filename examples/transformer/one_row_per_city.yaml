description: Turns a salesman's row with three city columns into a row for each city.
parameters:
  dir: ${job.directory}
  out: /dev/stdout
stages:
  territories:
    type: read_file
    path: ${dir}/territories.csv
  cities:
    type: transformer
    input: territories
    loop:
      while: Iteration() <= 3
      variables:
        city: If Iteration() = 1 Then city_1 Else If Iteration() = 2 Then city_2 Else city_3
    where: city <> ''
    columns:
      salesman: salesman
      city: city
  result:
    type: write_file
    input: cities
    path: ${out}
