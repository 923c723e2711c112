# What pmu-guest and x86-guest share: the common options, the guest's files, and the run.
# Source it after lib.sh; do not run it.
# shellcheck shell=bash

cpus=2 memory=1024 limit=120 console='' files=()

# guest_option NAME VALUE
# shellcheck disable=SC2034 # each rig passes $cpus to QEMU in its own way
guest_option() {
    case $1 in
    --cpus | --memory | --timeout) [[ $2 =~ ^[1-9][0-9]*$ ]] || die "$1 needs a positive number" ;;&
    --cpus) cpus=$2 ;;
    --memory) memory=$2 ;;
    --timeout) limit=$2 ;;
    --file) files+=("$2") ;;
    --console) console=$2 ;;
    *) die "unknown option $1; see --help" ;;
    esac
}

stop_guest() {
    [[ -z $qemu_pid ]] || kill "$qemu_pid" 2>/dev/null || true
    wait
    rm -rf "$work"
}

# make_root PROGRAM...
# Makes the scratch directory $work, and in it the guest's tree $root with these programs in /bin.
make_root() {
    local file source destination
    work=$(mktemp -d)
    root=$work/root qemu_pid='' console=${console:-$work/console}
    trap stop_guest EXIT
    trap 'exit 130' INT
    trap 'exit 143' TERM

    mkdir -p "$root"/{bin,dev,etc,modules,proc,sys,tmp,usr/local/bin}
    chmod -R 755 "$root"
    chmod 1777 "$root/tmp"
    cp "$@" "$root/bin/"
    printf '%s\n' root:x:0:0::/:/bin/sh nobody:x:65534:65534::/:/bin/sh >"$root/etc/passwd"
    printf '%s\n' root:x:0: nogroup:x:65534: >"$root/etc/group"
    echo '127.0.0.1 localhost' >"$root/etc/hosts"

    for file in "${files[@]}"; do
        source=${file%%:*}
        destination=/usr/local/bin/$(basename "$source")
        [[ $file != *:* ]] || destination=$(realpath -ms "/${file#*:}")
        [[ -e $source ]] || die "no such file: $source"
        mkdir -p "$root$(dirname "$destination")"
        cp -RLT "$source" "$root$destination"
        # With the libraries that it links, if any.
        { ldd "$source" 2>/dev/null || true; } | { grep -o '/[^ ]*' || true; } | xargs -r cp -L --parents -t "$root"
    done
}

# make_initramfs PORT COMMAND [ARG]...
# Packs $root as $work/initramfs. The command's stdout, stderr and exit status go to ttyS<PORT> and
# the next two serial ports, so kernel messages never mix with them.
make_initramfs() {
    local word port=$1
    shift
    for word; do
        printf "'%s' " "${word//\'/\'\\\'\'}"
    done >"$root/.command"

    cat >"$root/init" <<END
#!/bin/busybox sh
set -e
/bin/busybox --install -s /bin
export PATH=/usr/local/bin:/bin HOME=/
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
# The implicit perf_event controller reaches child cgroups only after the first
# write here; until then perf_event_open on one fails with ENOENT.
echo +pids >/sys/fs/cgroup/cgroup.subtree_control
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
ip link set lo up
hostname $RIG
# The driver of hardware that this CPU lacks does not load.
find /modules -name '*.ko' -exec insmod {} ';'
exec 3>/dev/ttyS$port 4>/dev/ttyS$((port + 1)) 5>/dev/ttyS$((port + 2))
for port in $port $((port + 1)) $((port + 2)); do stty -F /dev/ttyS\$port raw -echo 115200; done
set +e
sh /.command </dev/null >&3 2>&4 3>&- 4>&- 5>&-
echo \$? >&5
kill -KILL -1
# Closing a serial port waits until its output has been sent.
exec 3>&- 4>&- 5>&-
poweroff -f
END
    chmod 755 "$root/init"
    (cd "$root" && find . -print0 | cpio --quiet -0 -o -H newc -R 0:0) >"$work/initramfs"
}

# run_guest QEMU [ARG]...
# Returns the status of the guest's command. The arguments add the kernel, and join three
# serial ports to $work/stdout, $work/stderr and $work/status.
run_guest() {
    local qemu_status=0
    mkfifo "$work"/{stdout,stderr}
    : >"$console"

    # QEMU counts instructions only under -icount. shift=0 makes one instruction
    # one nanosecond of guest time, and sleep=off skips idle time.
    timeout -k 5 "$limit" "$@" -icount shift=0,sleep=off -m "$memory" -initrd "$work/initramfs" \
        -nodefaults -no-user-config -display none -no-reboot \
        </dev/null >"$work/qemu.log" 2>&1 3>"$work/stdout" 4>"$work/stderr" &
    qemu_pid=$!
    # Descriptors 3 and 4 above let these two end even if QEMU fails to start.
    cat "$work/stdout" &
    cat "$work/stderr" >&2 &

    wait "$qemu_pid" || qemu_status=$?
    qemu_pid=''
    wait

    if [[ -s $work/status ]]; then
        return "$(<"$work/status")"
    elif ((qemu_status == 124)); then
        log "timed out after $limit s"
        return 124
    fi
    # Enough for a kernel's panic, whose cause is in its first lines.
    tail -q -n 100 "$work/qemu.log" "$console" >&2
    die "the guest stopped before the command finished"
}
