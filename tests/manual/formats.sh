json() {
    put orders.jsonl '{"id":1,"amount":0.10,"address":{"city":"Hull"},"phones":["5"],"lines":[{"sku":"a","count":2}],"extra":[1]}'
    stages 'out: {type: write_file, input: orders, path: out.jsonl}'
    holds out.jsonl '{"id":1,"amount":0.10,"city":"Hull","first_phone":"5","lines":[{"sku":"a","count":2}],"extra":"[1]"}'
}

xml() {
    put orders.xml '<orders xmlns:t="urn:tax"><header><sender>Hull</sender></header><order id="7"><line sku="a">' \
        '<t:rate>0.2</t:rate><field name="colour">red</field><notes><note>x</note><note>y</note></notes></line></order></orders>'
    stages 'out: {type: write_file, input: lines, path: out.jsonl}'
    holds out.jsonl '{"sku":"a","order":7,"sender":"Hull","rate":0.20,"colour":"red","notes":["x","y"]}'
}

xml_target() {
    put in.jsonl '{"id":1,"city":"Hull","unit":"kg","amount":2,"tags":["a","b"]}'
    stages 'orders: {type: read_file, path: in.jsonl}'
    prints '<order id="1"><address><city>Hull</city></address><amount unit="kg">2</amount><tag>a</tag><tag>b</tag></order>' cat out.xml
}
