# A worker that acts out one line of its brief, and writes what it really did in the ledger.
note() { echo "$*" >>"$LEDGER/$CRUX_ITEM"; }

trap 'note terminated; exit 143' TERM
brief=$(cat)
set -- ${brief##*>>> }
act=$1 seconds=$2 status=$3 litter=$4 flood=$5 relapses=$6 words=$7

case $brief in *"Your last run was cut short"*)
    note resumed "$CRUX_RUN"
    [ "$(grep -c ^resumed "$LEDGER/$CRUX_ITEM")" -le "$relapses" ] && kill -KILL $$
    printf '{"is_error":false,"result":"%s","type":"result"}\n' "$words"
    exit
esac

note started "$CRUX_RUN"
[ -e .gitattributes ] && echo "$words" >work.slow
if [ "$litter" = 1 ]; then
    setsid sleep 3600 &
    note littered
fi
case $flood in
lines) yes | head -c 20000000 ;;
objects) yes '{"a":1}' | head -c 20000000 ;;
stderr) yes | head -c 20000000 >&2 ;;
esac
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
