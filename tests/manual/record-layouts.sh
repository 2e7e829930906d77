fixed_width() {
    put accounts.txt '    42Ada Byron           NY000012345   31012026'
    stages "$(written accounts)"
    holds accounts.csv id,name,state,balance,opened '42,Ada Byron,NY,123.45,2026-01-31'
}

copybook() {
    put orders.cpy '01 ORDER-RECORD.' '05 SHIPPED PIC 9(8) COMP-3.' '05 ZIP PIC 9(5).'
    printf '\0\x12\0\0\0\x0e\0\0\x02\x02\x60\x13\x1f\xf0\xf1\xf2\xf3\xf4' >orders.dat
    stages "$(written orders)"
    holds orders.csv SHIPPED,ZIP 2026-01-31,01234
}

record_types() {
    put orders.cpy '01 ORDER-HEADER.' '05 REC-TYPE PIC X.' "88 IS-HEADER VALUE 'H'." '05 TOWN PIC X(4).' \
        '01 ORDER-ITEM.' '05 ITEM-TYPE PIC X.' '05 QUANTITY PIC 9(4).'
    printf HHullD0012R0003 >orders.dat
    stages "$(written file.headers)" "$(written file.items)"
    holds file.headers.csv REC_TYPE,TOWN,n H,Hull,0
    holds file.items.csv ITEM_TYPE,QUANTITY,n D,12,1 R,3,2
}
