"""Lines of `sh` with which a script records facts about itself that only Linux can give."""

# Saves the name of the script's control group in the file `cgroup`.
SAVE_CGROUP = "(umask 077; sed -n 's/^0:://p' /proc/self/cgroup >cgroup)\n"
# Saves that group's counters, which include its out-of-memory kills, in the file `memory`.
SAVE_MEMORY_EVENTS = (
    '(umask 077; cat "/sys/fs/cgroup$(cat cgroup)/memory.events" >memory) 2>/dev/null\n'
)
# Read by a shell builtin, this file gives the line that `Process.from_stat` takes.
OWN_STAT = "/proc/self/stat"
# The same line for the script, when a program that it starts does the reading.
SCRIPT_STAT = "/proc/$$/stat"
