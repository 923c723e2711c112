"""The disks and the network that incidents need."""

import os
from dataclasses import dataclass
from pathlib import Path

from stage import SCRATCH, Stage, call

FLOODED_ADDRESS = "192.0.2.2"
RULES_IN_A_TABLE = 1000


@dataclass(frozen=True)
class Disk:
    directory: Path
    device: str
    """MAJOR:MINOR, as a limit takes it."""

    def file(self, mib: int) -> Path:
        """A new one, of which no page has ever been cached."""
        path = self.directory / os.urandom(4).hex()
        call(
            "dd",
            "if=/dev/zero",
            f"of={path}",
            "bs=1M",
            f"count={mib}",
            "oflag=direct",
            "conv=fsync",
        )
        return path


def device_of(directory: Path) -> str | None:
    number = directory.stat().st_dev
    device = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve()
    whole = device.parent if (device / "partition").exists() else device
    return (whole / "dev").read_text().strip() if device.exists() else None


def disk(stage: Stage) -> Disk:
    """The host's, unless its file system hides the device, as btrfs and overlays do."""
    device = device_of(SCRATCH)
    return Disk(stage.directory(SCRATCH), device) if device else own_ext4(stage)


def own_ext4(stage: Stage) -> Disk:
    """With a journal, on a loop device."""
    home = stage.directory(SCRATCH)
    image, point = home / "image", home / "mounted"
    point.mkdir()
    call("truncate", "--size=1G", image)
    call("mkfs.ext4", "-q", "-b4096", "-Ohas_journal", "-Elazy_journal_init=1", image)
    # The device is freed with the mount.
    call("mount", "-o", "loop,noinit_itable", image, point)
    stage.defer(lambda: call("umount", "--lazy", point))
    device = device_of(point)
    assert device
    return Disk(point, device)


def filtered_network(stage: Stage, rules: int) -> list[str]:
    """A namespace with no way out, and the words that run a command in it.

    A packet to FLOODED_ADDRESS crosses a veth, is steered to the victim's CPU, and is dropped
    there after it has been held against each of the rules, as in a long firewall.
    """
    call("ip", "netns", "add", stage.id)
    stage.defer(lambda: call("ip", "netns", "delete", stage.id))
    inside = ["ip", "netns", "exec", stage.id]
    links = f"""
        link add near address 02:00:00:00:00:02 type veth peer name far
        address add 192.0.2.1/24 dev far
        link set near up
        link set far up
        neighbour add {FLOODED_ADDRESS} lladdr 02:00:00:00:00:02 dev far
    """
    call(*inside, "ip", "-batch", "-", text=links.strip())
    filters = [
        f"filter add dev near ingress protocol ip prio {1 + rule // RULES_IN_A_TABLE} "
        f"u32 match ip dport {10_000 + rule} 0xffff classid 1:1"
        for rule in range(rules)
    ]
    call(*inside, "tc", "-batch", "-", text="\n".join(["qdisc add dev near clsact", *filters]))
    mask = f"{1 << stage.near % 32:x}" + ",00000000" * (stage.near // 32)
    call(*inside, "tee", "/sys/class/net/near/queues/rx-0/rps_cpus", text=mask)
    return inside
