put orders.csv 'order;agent;amount;shipped' '1;007;12,50;2026-03-01' '2;042;3,25;'

# tests/product/files/s3.rs shows that objects are read as files are.
packed_files() {
    mkdir in && printf 'order,due\n1,2026-03-01\n' | gzip >in/a.csv.gz
    BLOCK=${BLOCK/s3:\/\/lake\//} stages 'out: {type: write_file, input: orders, path: out.csv}'
    holds out.csv order,due,file 1,2026-03-01,in/a.csv.gz
}
