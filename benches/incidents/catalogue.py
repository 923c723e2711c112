"""The incidents. Each is named after its function, and draws its strengths from the stage."""

from functools import partial

import causes as c
import victims as v
from devices import disk, own_ext4
from incident import Incident, Plan, declare
from stage import Stage

INCIDENTS: dict[str, Incident] = {}
incident = partial(declare, INCIDENTS)

RUNNING, ASLEEP = ["running"], ["asleep"]
# A server that shares the time with its clients.
EITHER = RUNNING + ASLEEP


@incident()
def neighbour_steady(s: Stage) -> Plan:
    hog = c.hog(s, *c.stress(), weight=s.between(100, 250))
    return Plan(v.redis(s, clients=50), hog, beside=c.bystander(s))


@incident(held_out=True)
def neighbour_bursts(s: Stage) -> Plan:
    hog = c.hog(s, *c.bursts(s.between(250, 350), every_ms=700), weight=s.between(400, 900))
    return Plan(v.nginx(s), hog, beside=c.bystander(s))


@incident()
def neighbour_stalls(s: Stage) -> Plan:
    victim = v.small(s, "-p5000", f"burn={s.between(300, 1000)}")
    return Plan(
        victim, c.hog(s, *c.bursts(50, every_ms=1000), realtime=True), beside=c.bystander(s)
    )


@incident(ci=True)
def neighbour_starving(s: Stage) -> Plan:
    hog = c.hog(s, "actor", "-w20000", f"burn={s.between(200, 400) * 1000}", realtime=True)
    return Plan(v.batch(s), hog, beside=c.bystander(s))


@incident()
def neighbour_light_service(s: Stage) -> Plan:
    return Plan(v.service(s), c.hog(s, weight=s.between(100, 400)), beside=c.bystander(s))


@incident()
def neighbour_crowd(s: Stage) -> Plan:
    crowd = c.together(*(c.hog(s) for _ in range(s.between(5, 8))))
    return Plan(v.batch(s), crowd, beside=c.bystander(s))


@incident()
def neighbour_arrived(s: Stage) -> Plan:
    hog = c.arriving(s, c.hog(s, weight=s.between(300, 600)), after_ms=s.between(1500, 2500))
    return Plan(v.compiler(s), hog, beside=c.bystander(s))


@incident(held_out=True)
def neighbour_left(s: Stage) -> Plan:
    hog = c.leaving(s, c.hog(s, weight=s.between(300, 600)), after_ms=s.between(2700, 3700))
    return Plan(v.batch(s), hog, beside=c.bystander(s))


@incident()
def neighbour_many_threads(s: Stage) -> Plan:
    victim = v.small(s, f"-t{s.between(12, 20)}", "-w40000", "burn=1000")
    hog = c.hog(s, *c.stress(s.between(4, 12)), weight=s.between(500, 1000))
    return Plan(victim, hog, beside=c.bystander(s))


@incident(held_out=True)
def neighbour_compile(s: Stage) -> Plan:
    hog = c.hog(s, "actor", f"-t{s.between(2, 4)}", v.COMPILE, weight=s.between(100, 300))
    return Plan(v.nginx(s), hog, beside=c.bystander(s))


@incident(ci=True)
def own_threads_pool(s: Stage) -> Plan:
    victim = v.batch(s)
    pool = c.own_workers(s, victim.cgroup, *c.BURN, f"-t{s.between(6, 16)}")
    return Plan(victim, pool, beside=c.bystander(s))


@incident(held_out=True)
def own_threads_workers(s: Stage) -> Plan:
    victim = v.redis(s, clients=50)
    workers = c.own_workers(s, victim.cgroup, *c.stress(s.between(2, 5)))
    return Plan(victim, workers, beside=c.bystander(s))


@incident(ci=True)
def throttled_steady(s: Stage) -> Plan:
    victim = v.batch(s)
    return Plan(victim, c.cpu_limit(victim.cgroup, s.between(10, 30)), beside=c.bystander(s))


@incident()
def throttled_bursts(s: Stage) -> Plan:
    """Its mean use is under a third of its limit."""
    limit = s.between(20, 30)
    victim = v.small(s, "-p800000", f"burn={limit * s.between(2200, 2600)}")
    return Plan(victim, c.cpu_limit(victim.cgroup, limit), beside=c.bystander(s))


@incident(held_out=True)
def throttled_ancestor(s: Stage) -> Plan:
    parent = s.slice()
    victim = v.nginx(s, s.workload(parent))
    return Plan(victim, c.cpu_limit(parent, s.between(25, 55)), beside=c.bystander(s))


@incident()
def throttled_by_sibling(s: Stage) -> Plan:
    parent = s.slice()
    parent.limit_cpu(s.between(50, 70) / 100)
    return Plan(
        v.service(s, s.workload(parent)), c.greedy_sibling(s, parent), beside=c.bystander(s)
    )


@incident(held_out=True)
def throttled_many_threads(s: Stage) -> Plan:
    victim = v.small(s, f"-t{s.between(16, 24)}", "-w40000", "burn=1000")
    return Plan(victim, c.cpu_limit(victim.cgroup, s.between(15, 25)), beside=c.bystander(s))


@incident()
def throttled_on_full_cpu(s: Stage) -> Plan:
    """It gets its whole quota, with the filler or without."""
    victim = v.batch(s)
    return Plan(victim, c.cpu_limit(victim.cgroup, s.between(10, 30)), beside=c.filler(s))


@incident()
def io_postgres_commits(s: Stage) -> Plan:
    victim = v.postgres(s, on := disk(s), "simple-update")
    return Plan(victim, c.write_limit(victim.cgroup, on, s.between(40, 120)), beside=c.bystander(s))


@incident(held_out=True)
def io_redis_appends(s: Stage) -> Plan:
    victim = v.redis(s, durable_on=(on := disk(s)))
    return Plan(victim, c.write_limit(victim.cgroup, on, s.between(40, 120)), beside=c.filler(s))


@incident()
def io_reads_on_full_cpu(s: Stage) -> Plan:
    victim = v.fio_reader(s, on := disk(s))
    return Plan(victim, c.read_limit(victim.cgroup, on, s.between(40, 120)), beside=c.filler(s))


@incident()
def io_asynchronous(s: Stage) -> Plan:
    """The kernel reports this sleep as a voluntary one."""
    victim = v.fio_reader(s, on := disk(s), "--ioengine=libaio")
    return Plan(victim, c.read_limit(victim.cgroup, on, s.between(40, 120)), beside=c.bystander(s))


@incident(held_out=True)
def io_disk_hog(s: Stage) -> Plan:
    on = disk(s)
    hog = c.disk_hog(s, on, "--direct=1", "--ioengine=libaio", f"--iodepth={s.between(16, 48)}")
    return Plan(v.small(s, "-w2000", f"commit={on.directory}/log"), hog, beside=c.bystander(s))


@incident()
def io_journal(s: Stage) -> Plan:
    """Its commits wait for the journal, which waits for the data of the other."""
    on = own_ext4(s)
    hog = c.disk_hog(
        s, on, f"--fsync={s.between(16, 48)}", "--fallocate=none", "--unlink_each_loop=1"
    )
    return Plan(v.small(s, "-w2000", f"commit={on.directory}/log"), hog, beside=c.bystander(s))


@incident()
def io_streaming(s: Stage) -> Plan:
    """It is at its memory limit, but reads no page twice, so more memory would not help."""
    on, cgroup = disk(s), s.workload()
    cgroup.limit_memory(s.between(48, 64))
    victim = v.small(s, "-w20000", f"stream={on.file(256)}", cgroup=cgroup)
    return Plan(victim, c.slow_reads(cgroup, on, s.between(10, 20)), beside=c.bystander(s))


@incident()
def memory_mapped(s: Stage) -> Plan:
    file, cgroup = disk(s).file(128), s.workload()
    s.run(cgroup, "cat", file)
    victim = v.small(s, f"20*touch={file}", "burn=200", cgroup=cgroup)
    return Plan(victim, c.memory_limit(cgroup, s.between(32, 80)), beside=c.bystander(s))


@incident()
def memory_postgres_reads(s: Stage) -> Plan:
    victim = v.postgres(s, disk(s), "select-only")
    return Plan(victim, c.memory_limit(victim.cgroup, s.between(36, 48)), beside=c.bystander(s))


@incident(held_out=True)
def memory_ancestor(s: Stage) -> Plan:
    parent = s.slice()
    victim = v.nginx(s, s.workload(parent), files_on=disk(s))
    return Plan(victim, c.memory_limit(parent, s.between(24, 48)), beside=c.bystander(s))


@incident(ci=True)
def kernel_inode_lock(s: Stage) -> Plan:
    on = disk(s)
    victim = v.small(s, "-w5000", f"chmod={on.directory}/shared", "burn=200")
    return Plan(victim, c.inode_holder(s, on, "shared", s.between(5, 15)), beside=c.bystander(s))


@incident(held_out=True)
def kernel_frozen(s: Stage) -> Plan:
    on = own_ext4(s)
    victim = v.small(s, "-w5000", f"write={on.directory}/state", f"burn={s.between(200, 800)}")
    return Plan(victim, c.freeze(s, on), beside=c.filler(s))


@incident()
def interrupts_flood(s: Stage) -> Plan:
    flood = c.flood(s, rules=3000, packets=s.between(24, 32), every_us=s.between(870, 970))
    return Plan(v.batch(s), flood, beside=c.bystander(s))


@incident(held_out=True)
def interrupts_costly_packets(s: Stage) -> Plan:
    flood = c.flood(s, rules=6000, packets=s.between(6, 7), every_us=s.between(670, 770))
    return Plan(v.nginx(s), flood, beside=c.bystander(s))


@incident()
def both_neighbour_and_io(s: Stage) -> Plan:
    on = disk(s)
    victim = v.small(s, "burn=100000", f"30*direct={on.directory}/log")
    hog = c.hog(s, weight=s.between(250, 350))
    return Plan(
        victim, hog, c.write_limit(victim.cgroup, on, s.between(70, 90)), beside=c.bystander(s)
    )


@incident(held_out=True)
def both_throttled_and_kernel(s: Stage) -> Plan:
    on = disk(s)
    victim = v.small(s, "burn=80000", f"3*chmod={on.directory}/shared")
    limit = c.cpu_limit(victim.cgroup, s.between(11, 15))
    holder = c.inode_holder(s, on, "shared", s.between(8, 12))
    return Plan(victim, limit, holder, beside=c.bystander(s))


@incident()
def control_downstream_rare(s: Stage) -> Plan:
    return Plan(v.caller(s, downstream_ms=s.between(200, 500)), c.filler(s), verdicts=ASLEEP)


@incident()
def control_downstream_often(s: Stage) -> Plan:
    return Plan(v.caller(s, downstream_ms=s.between(10, 25)), c.filler(s), verdicts=ASLEEP)


@incident(held_out=True)
def control_downstream_threads(s: Stage) -> Plan:
    victim = v.caller(s, downstream_ms=s.between(60, 150), threads=s.between(8, 24))
    return Plan(victim, c.filler(s), verdicts=ASLEEP)


@incident()
def control_downstream_pool(s: Stage) -> Plan:
    """Its brief waits add up, and only the length of its requests would clear the filler."""
    victim = v.caller(s, downstream_ms=s.between(20, 40), threads=s.between(16, 32))
    return Plan(victim, c.filler(s), verdicts=[*ASLEEP, "unknown"])


@incident(held_out=True)
def control_lock(s: Stage) -> Plan:
    holding = ["lock", "burn=200", f"sleep={s.between(25, 50) * 1000}", "unlock"]
    return Plan(
        v.small(s, f"-t{s.between(3, 6)}", "-w5000", *holding), c.filler(s), verdicts=ASLEEP
    )


@incident(ci=True)
def control_idle(s: Stage) -> Plan:
    return Plan(v.idle_server(s), c.filler(s), verdicts=ASLEEP)


@incident()
def control_timer(s: Stage) -> Plan:
    victim = v.small(s, f"sleep={s.between(50, 150) * 1000}", f"burn={s.between(500, 2000)}")
    return Plan(victim, c.filler(s), verdicts=ASLEEP)


@incident()
def control_batch(s: Stage) -> Plan:
    return Plan(v.batch(s), c.bystander(s), verdicts=RUNNING)


@incident(held_out=True)
def control_compile(s: Stage) -> Plan:
    return Plan(v.compiler(s), c.bystander(s), verdicts=RUNNING)


@incident()
def control_redis_one_client(s: Stage) -> Plan:
    return Plan(v.redis(s), c.bystander(s), verdicts=EITHER)


@incident()
def control_redis_many_clients(s: Stage) -> Plan:
    return Plan(v.redis(s, clients=50), c.bystander(s), verdicts=EITHER)


@incident(held_out=True)
def control_nginx(s: Stage) -> Plan:
    return Plan(v.nginx(s), c.bystander(s), verdicts=RUNNING)


@incident()
def control_hog_elsewhere(s: Stage) -> Plan:
    hog = c.hog(s, *c.stress(s.between(4, 12)), weight=s.between(200, 1000), cpu=s.far)
    return Plan(v.service(s), c.harmless(hog), verdicts=EITHER)


@incident()
def control_idle_class_hog(s: Stage) -> Plan:
    victim = v.small(s, "-w1000", f"burn={s.between(200, 500)}")
    return Plan(victim, c.idle_filler(s), verdicts=EITHER)


@incident(held_out=True)
def control_limit_not_reached(s: Stage) -> Plan:
    victim = v.service(s)
    limit = c.harmless(c.cpu_limit(victim.cgroup, s.between(60, 90)))
    return Plan(victim, c.together(limit, c.bystander(s)), verdicts=EITHER)


@incident()
def control_hog_gone(s: Stage) -> Plan:
    hog = c.gone(s, c.hog(s, weight=s.between(300, 900)))
    return Plan(v.batch(s), c.together(hog, c.bystander(s)), verdicts=RUNNING)
