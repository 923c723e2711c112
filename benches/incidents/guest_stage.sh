# What an incident can do inside the guest. The exporter and `why` keep to CPU 0.
# shellcheck shell=sh
set -eu
SLICE=/sys/fs/cgroup/system.slice
ADDRESS=127.0.0.1:9100
taskset -p 1 $$ >/dev/null
mkdir $SLICE

# serve [CONFIG]
serve() {
    [ $# = 0 ] || { echo "$1" >/config.yaml && set -- --config /config.yaml; }
    /exporter --web.listen-address $ADDRESS --log.level error "$@" &
    until wget -qO /dev/null http://$ADDRESS/-/ready 2>/dev/null; do
        kill -0 $!
        sleep 0.2
    done
}

busy() { spin instructions 100000000000; }
dozing() { spin doze 100000; }
# bursts MILLISECONDS SECONDS: work, and then rest.
bursts() { while spin cpu "$1"; do sleep "$2"; done; }

# start UNIT CPU WORK [ARG]...
start() {
    cgroup=$SLICE/$1 cpu=$2
    shift 2
    mkdir -p "$cgroup"
    (
        read -r pid _ </proc/self/stat
        taskset -cp "$cpu" "$pid" >/dev/null
        echo "$pid" >"$cgroup/cgroup.procs"
        "$@"
    ) &
}

# Fails if a workload has ended by itself, since that leaves another incident than the one declared.
clear_stage() {
    for cgroup in "$SLICE"/*/; do
        grep -q 'populated 1' "$cgroup/cgroup.events"
        echo 1 >"$cgroup/cgroup.kill"
        until rmdir "$cgroup" 2>/dev/null; do sleep 0.01; done
    done
}

# ask UNIT SECONDS: ends the incident, and prints the answer as one line.
ask() {
    /exporter why "$1" --url http://$ADDRESS --duration "$2s" --json >/answer ||
        echo '{"verdict": "refused", "causes": [], "summary": "its error is above"}' >/answer
    clear_stage
    tr -d '\n' </answer && echo
}
