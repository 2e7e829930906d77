name: customers
description: >
  One record for each customer, from a file in which many stand several times. The data is generated and fictional. Its column
  `made_from` says which rows were made from one customer, so that the result can be judged; no stage uses it.
parameters:
  dir: ${job.directory}
stages:
  customers:
    type: read_file
    path: ${dir}/customers.csv

  # What is in the file? `tutti profile examples/customers/customers.csv` shows the same.
  profile: {type: profile, input: customers}
  columns: {type: write_file, input: profile, path: out/profile.csv}
  frequencies: {type: write_file, input: profile.frequencies, path: out/frequencies.csv}

  standardized:
    type: standardize
    input: customers
    columns:
      name: {rule_set: person_name, keep: [formal_given, family]}
      address: {rule_set: us_address, keep: [line, city, state, zip]}
      phone: {rule_set: phone, keep: e164}
      email: {rule_set: email, keep: address}
  unhandled: {type: write_file, input: standardized.unhandled, path: out/unhandled.csv}

  matched:
    type: match
    input: standardized
    compare: {name_formal_given: name, name_family: name, address_line: text, phone_e164: exact, email_address: exact}
    passes: [address_line, phone_e164, email_address, "Soundex(name_family)"]
    show: id
  clusters: {type: write_file, input: matched, path: out/clusters.csv}
  pairs: {type: write_file, input: matched.pairs, path: out/pairs.csv}

  # Each column comes from the newest row that has it, unless it says otherwise.
  best:
    type: survive
    input: matched
    group_by: match_cluster
    order_by: updated desc
    columns: {name_family: most_frequent}
    count: records
  golden:
    type: transformer
    input: best
    columns:
      customer: match_cluster
      given: name_formal_given
      family: name_family
      street: address_line
      city: address_city
      state: address_state
      zip: address_zip
      phone: phone_e164
      email: email_address
      records: records
  result: {type: write_file, input: golden, path: out/customers.csv}
