# An orchestrator's operator: start without waiting, poll, stop; several invocations at once.
. "$TESTS/project.sh"
touch dw/hold

# It must return, and let go of the pipe, while the job runs.
same "$(dsjob -run -mode NORMAL -queue HighPriorityJobs DW load 2>&1)" 'Status code = 0'
same "$(field load 'Job Wave Number')" 1
case $(status_of load) in 0 | 4) ;; *) fail 'the job is not running' ;; esac
exits 255 dsjob -run DW load
has "$ERR" 'Status code = -2'
exits 255 dsjob -run -mode RESET DW load
eventually load 0
exits 0 dsjob -report DW load
has "$OUT" 'Job status=0 (Running)'
exits 0 dsjob -stop DW load
eventually load 97
exits 0 dsjob -stop DW load
exits 0 dsjob -ljobs -status 3/96/97 DW
printed load

dsjob -user me -password hunter2 -run -jobstatus -param least=20 -param key=s3cret DW load.a >a.txt 2>&1 &
first=$!
dsjob -run -jobstatus -param least=30 DW load.b >b.txt 2>&1 &
second=$!
dsjob -run -jobstatus -stop DW load.c >c.txt 2>&1 &
third=$!
for own in a b c; do
    until grep -q Waiting $own.txt; do sleep 0.05; done
done
tr '\0' ' ' </proc/$first/cmdline >shown
has shown 'least=**'
lacks shown least=20
lacks shown hunter2
lacks shown s3cret
kill $third
exits 97 wait $third
rm dw/hold
exits 1 wait $first
exits 1 wait $second
same "$(cat dw/outa.csv dw/outb.csv | xargs)" 'id,amount 2,20 3,30 id,amount 3,30'
same "$(status_of load) $(status_of load.a) $(field load.a 'Invocation ID')" '97 1 a'
exits 0 dsjob -linvocations DW load
same "$(xargs <"$OUT")" 'load load.a load.b load.c'
exits 0 dsjob -logdetail DW load.b
has "$OUT" 'least = 30'
lacks "$OUT" 'load.a'

printf '%s\n' 'after: '"$TUTTI"' runs user-status 42' 'stages: {rows: {type: row_generator, rows: 1, columns: {n: int32}}, end: {type: copy, input: rows}}' >dw/answer.yaml
exits 42 dsjob -run -userstatus DW answer
same "$(field answer 'User Status')" 42

# A rerun needs its secret again, and does not show it either.
touch dw/hold
run=$("$TUTTI" runs list --invocation a | awk 'NR == 2 { print $1 }')
"$TUTTI" runs rerun "$run" -p key=s3cret >again.txt 2>&1 &
again=$!
until tr '\0' ' ' </proc/$again/cmdline | grep -qF 'key=******'; do sleep 0.05; done
rm dw/hold
exits 0 wait $again
