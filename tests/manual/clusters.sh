small_job job.yaml

name_hosts() {
    nodes=$BLOCK
}

# nodes_here TEXT: writes nodes.yaml with the addresses of the section leaders for the hosts' names.
nodes_here() {
    mkdir -p scratch
    sed -E "s/etl1/'${hosts[0]}'/; s/\"etl2:7711\"|etl2/'${hosts[1]}'/; s|/scratch|$PWD&|" <<<"$1" >nodes.yaml
}

# The same commands, with each service on a loopback port.
on_loopback() {
    local command
    while read -ra command <&3; do
        case ${command[1]} in
        section-leader)
            for _ in 1 2; do serve "${command[@]}" && hosts+=("$ADDRESS"); done
            nodes_here "$nodes"
            ;;
        conductor) serve "${command[@]}" ;;
        *) "${command[@]/#etl0/$ADDRESS}" ;;
        esac
    done 3< <(sed 's/#.*//; s/--listen 0.0.0.0//' <<<"$BLOCK")
    [ -e out/orders.csv ]
}

pools() {
    nodes_here "$BLOCK"
}

pooled_stage() {
    put landing/orders.csv n 1
    BLOCK=${BLOCK/\/landing/$PWD/landing} ARGUMENTS='--config nodes.yaml --credentials certs/conductor.pem' stages "$(written orders)"
    holds orders.csv n 1
}
