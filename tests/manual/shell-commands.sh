TOP='parameters: {dir: data}'
mkdir data

source_command() {
    echo 1,2.50 | gzip >data/orders-1.csv.gz
    stages "$(written orders)"
    holds orders.csv order,amount 1,2.50
}

around() {
    printf 'n\n1\n' | gzip >data/orders.csv.gz
    job "$TOP" "stages: {rows: {type: read_file, path: data/orders.csv}, $(written rows)}"
    holds rows.csv n 1
    [ ! -e data/orders.csv ]
}
