mkdir exports && cp "$SCRATCH/sales.dsx" exports
put data/orders.csv region,year,amount north,2024,5 north,2024,7
put in/Orders.csv "$(<data/orders.csv)"
put expected/Totals.csv region,year,amount north,2024,12

osh_script() {
    put job.osh "$BLOCK"
    put data/sales.txt 'north|1.50' 'south|9.00' 'north|2.00'
    tutti run job.osh -p dir=data
    holds <(tutti dataset dump totals.ds | cut -d, -f1) region south north
}
