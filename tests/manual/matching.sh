put customers.csv id,given,surname,born,postcode 1,Ada,Byron,1915-12-10,W1 2,Ada,Biron,1915-12-10,W1 3,Tom,Reed,1960-01-02,N7

survivors() {
    put in.csv id,street,town,postcode,updated,email,verified 1,High,Hull,H1,1,a@example.com,true 1,Low,York,Y1,2,b@example.com,false
    BLOCK=$(printf 'best:\n  type: survive\n  input: in\n  group_by: id\n' && sed 's/^/  /' <<<"$BLOCK") stages "$(written best)" \
        'in: {type: read_file, path: in.csv, columns: {id: int8, street: string, town: string, postcode: string, updated: int8,
            email: string, verified: bool}}'
    prints 1,Low,York,Y1,1,a@example.com,true cat best.csv
}
