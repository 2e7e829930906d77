export WAREHOUSE_PASSWORD=swordfish
small_job warehouse/jobs/load_orders.yaml

parameter_set() {
    put values/source/test dir=testing
    put testing/orders.csv n 1
    job "  $(written orders)"
    holds orders.csv n 1
}

deploying() {
    mkdir served
    serve tutti conductor
    BLOCK=${BLOCK//etl.example.com/$ADDRESS}
    eval "${BLOCK//\/srv\/warehouse/$PWD/served}"
    [ -e served/out/orders.csv ]
}
