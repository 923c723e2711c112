// Names CPUs and workloads for people, from their labels.

import { el, titled } from "./elements.js";

/** @import {Labels} from "./api.js" */

/** A pod's three names fit. A cgroup's path may be kilobytes long. */
const LONGEST_NAME = 400;

/** @param {Labels} labels */
export function place({ cpu, package: socket, core, l3, numa_node, core_type }) {
  const named = [["CPU", cpu], ["NUMA node", numa_node], ["package", socket], ["L3 cache", l3], ["core", core]].filter(([, id]) => id);
  const parts = named.map((part) => part.join(" "));
  return {
    long: (parts.join(", ") || "All CPUs") + (core_type ? ` (${core_type})` : ""),
    short: named.map(([, id]) => id).join(":") || core_type || "all",
  };
}

/** Names that are alike differ at their ends, so the middle goes. @param {string} text */
function shortened(text) {
  return text.length > LONGEST_NAME ? `${text.slice(0, LONGEST_NAME / 4)}…${text.slice(-LONGEST_NAME / 2)}` : text;
}

/** @param {Labels} labels */
export function workloadName({ cgroup, namespace, pod, container, unit, container_id, vm, machine, slurm_job, nomad_task, uid }) {
  const around = [vm ? `VM ${vm}` : machine, slurm_job && `job ${slurm_job}`, nomad_task, uid && `user ${uid}`];
  return shortened([...around, namespace, pod, container, unit].filter(Boolean).join(" / ") || container_id?.slice(0, 12) || cgroup);
}

/** Its whole name, and below that as much of its path's end as fits. @param {{labels: Labels, ended: boolean}} cgroup */
export function workload({ labels, ended }) {
  const name = workloadName(labels);
  const path = name !== shortened(labels.cgroup) && el("small.path", el("bdi", labels.cgroup));
  return titled(el("div.name", name, ended && " ", ended && el("span.status.ended", "ended"), path), labels.cgroup);
}
