description: Splits each code into its letters and its digits.
parameters:
  dir: ${job.directory}
  out: /dev/stdout
functions:
  Without(text, characters): Convert(characters, '', text)
stages:
  codes:
    type: read_file
    path: ${dir}/codes.csv
  split:
    type: transformer
    input: codes
    variables:
      letters: Without(code, '0123456789')
    add:
      letters: letters
      digits: Without(code, letters)
  result:
    type: write_file
    input: split
    path: ${out}
