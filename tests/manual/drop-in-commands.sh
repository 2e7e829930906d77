put dw/LoadSales.yaml 'parameters: {day: {type: date}}' "stages: {orders: $ORDERS, $(written orders)}"

# The same commands, with the system's paths moved into the sandbox. A job that finished has the status 1.
in_the_sandbox() {
    local status=0
    bash -ec "$(sed "s| /| $PWD/|g; s|--dshome|&=$PWD/.dshome|; s|/srv/|/|" <<<"$BLOCK")" || status=$?
    [ $status = 1 ]
    [ -e dw/orders.csv ]
}
