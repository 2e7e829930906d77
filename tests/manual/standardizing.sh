standardize_stage() {
    put in.csv name,street,city,state,zip,phone 'Dr Bob Reed,1 North Main Street,Springfield,Illinois,62701,(312) 555-0155'
    stages 'customers: {type: read_file, path: in.csv}' "$(written clean)" \
        'shown: {type: transformer, input: clean, columns: [name_formal_given, address_line, phone_e164]}' "$(written shown)"
    holds <(tail -1 shown.csv) 'Robert,1 N MAIN ST,+13125550155'
}

long_rule() {
    put rules.yaml 'columns: [city, state, zip, country]' 'rules:' '- zip=digits' "$BLOCK"
    prints 'country  US' tutti standardize rules.yaml 'Springfield 62701'
}

extension() {
    put rules.yaml "$BLOCK"
    tutti standardize rules.yaml '1 Main Bulevar gate code 77' | tr -s ' ' | tee out.txt
    grep -x ' street_type BLVD' out.txt
    grep -x ' gate_code 77' out.txt
}
