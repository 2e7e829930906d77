# The first line runs in the background, and the job has fewer rows.
console() {
    eval "exec $(head -1 <<<"$BLOCK")" >link &
    announced link '(http://.*key=)'
    eval "$(tail -1 <<<"$BLOCK" | cut -d'#' -f1) -p rows=1000 --nodes 1"
}
