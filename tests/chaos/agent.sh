# A worker that acts out one line of its brief, and writes what it really did in the ledger.
note() { echo "$*" >>"$LEDGER/$CRUX_ITEM"; }

trap 'note terminated; exit 143' TERM
note started $$ $PPID
while read -r tag act seconds status litter words; do [ "$tag" = ">>>" ] && break; done

if [ "$litter" = 1 ]; then
    setsid sleep 3600 &
    note littered $!
fi
if [ "$seconds" != 0 ]; then
    sleep "$seconds" &
    wait $!
fi

trap '' TERM # so that the act and its record cannot be parted
note acting
case $act in
report) printf '{"is_error":false,"result":"%s","type":"result"}\n' "$words" ;;
error) printf '{"is_error":true,"result":"%s","type":"result"}\n' "$words" ;;
cut) printf '{"type":"result","is_error":false,"result":"%s' "$words" ;;
esac
note finished
[ "$status" = 137 ] && kill -KILL $$
exit "$status"
