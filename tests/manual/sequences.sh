cp -r examples/nightly . && cd nightly
sed -i 's/batch: {type: int64}/batch: 0/' jobs/load_sales.yaml
home=$PWD
ln -s ../examples

nightly() {
    put project.yaml 'project: nightly' 'mail: {host: localhost, from: etl@example.com}'
    ARGUMENTS='-p day=2024-03-01' job
    prints succeeded tutti runs status load_sales
}

retries() {
    cd "$home"
    put fetch.sh '#!/bin/sh' 'echo try >>tries' '[ $(wc -l <tries) = 3 ]' && chmod +x fetch.sh
    put jobs/load_sales.yaml "stages: {facts: $ORDERS, table: {type: write_file, input: facts, path: sales.csv}}"
    BLOCK=$'activities:\n'$BLOCK job
    holds tries try try try
    [ -e sales.csv ]
}

routines() {
    put audit.sh '#!/bin/sh' 'echo "$@" >audit' && chmod +x audit.sh
    job 'activities:' '  load: {type: job, job: load_sales}' \
        "  audit: {type: routine, after: load, call: \"Audit('sales', RowsLoaded('load_sales'))\"}"
    holds audit 'sales 6'
}

# Nothing triggers the mail. tests/product/sequences/mail.rs has a server to receive one.
mail_server() {
    job 'activities:' '  work: {type: command, command: "true"}' '  tell: {type: mail, after: work.failed, to: a@example.com}'
}
