//! Where the kernel's per-CPU variables lie, from its type information.
//!
//! aya resolves no such variable and keeps their section private. The kernel could resolve one, but only
//! with `CONFIG_KALLSYMS_ALL`.

use std::sync::OnceLock;

const VARIABLE: u32 = 14;
const SECTION: u32 = 15;

/// From each CPU's run queue to its `kernel_cpustat` and to its `kstat`, in bytes.
pub(super) fn distances() -> std::io::Result<[Option<i64>; 2]> {
    static OF_THIS_KERNEL: OnceLock<[Option<i64>; 2]> = OnceLock::new();
    if let Some(known) = OF_THIS_KERNEL.get() {
        return Ok(*known);
    }
    let btf = std::fs::read("/sys/kernel/btf/vmlinux")?;
    let from_run_queue = |name| distance(&btf, ["runqueues", name]);
    Ok(*OF_THIS_KERNEL.get_or_init(|| ["kernel_cpustat", "kstat"].map(from_run_queue)))
}

/// `None` unless one section has both variables.
fn distance(btf: &[u8], names: [&str; 2]) -> Option<i64> {
    let word = |at: usize| Some(u32::from_ne_bytes(*btf.get(at..)?.first_chunk()?));
    let number = |at| word(at).map(|word| word as usize);
    let (mut at, strings) = (number(4)? + number(8)?, number(4)? + number(16)?);
    let end = at + number(12)?;
    let (mut id, mut ids, mut sections) = (0, [None; 2], Vec::new());
    while at < end {
        let (kind, members) = (word(at + 4)? >> 24 & 0x7f, number(at + 4)? & 0xff_ffff);
        id += 1;
        if kind == VARIABLE {
            let name = btf.get(strings + number(at)?..)?.split(|&byte| byte == 0).next()?;
            if let Some(wanted) = names.iter().position(|wanted| wanted.as_bytes() == name) {
                // A name that two variables have cannot be trusted.
                ids[wanted].replace(id).is_none().then_some(())?;
            }
        } else if kind == SECTION {
            sections.push((at + 12..at + 12 + 12 * members).step_by(12));
        }
        at += 12 + bytes_after_type(kind, members)?;
    }
    sections.into_iter().find_map(|entries| {
        let offset = |id| word(entries.clone().find(|&entry| word(entry) == Some(id))? + 4);
        Some(i64::from(offset(ids[1]?)?) - i64::from(offset(ids[0]?)?))
    })
}

/// By the kinds' numbers in the kernel's `btf.h`.
fn bytes_after_type(kind: u32, members: usize) -> Option<usize> {
    match kind {
        2 | 7..=12 | 16 | 18 => Some(0),
        1 | VARIABLE | 17 => Some(4),
        3 => Some(12),
        6 | 13 => Some(8 * members),
        4 | 5 | SECTION | 19 => Some(12 * members),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An integer, a variable of each name, and a section with the first two at 96 and 32.
    fn btf(names: [u32; 3]) -> Vec<u8> {
        let mut types = vec![0, 1 << 24, 4, 32];
        types.extend(names.iter().flat_map(|&name| [name, VARIABLE << 24, 1, 1]));
        types.extend([0, SECTION << 24 | 2, 128, 2, 96, 4, 3, 32, 4]);
        let size = 4 * types.len() as u32;
        let words = [0x1eb9f, 24, 0, size, size, 7].into_iter().chain(types);
        words.flat_map(u32::to_ne_bytes).chain(*b"\0a\0b\0c\0").collect()
    }

    #[test]
    fn only_two_sure_variables_of_one_section_have_a_distance() {
        let sound = btf([1, 3, 5]);
        assert_eq!(distance(&sound, ["a", "b"]), Some(-64));
        assert_eq!(distance(&sound, ["a", "c"]), None);
        assert_eq!(distance(&sound, ["a", "d"]), None);
        assert_eq!(distance(&btf([1, 3, 1]), ["a", "b"]), None);
        (0..sound.len() - 7).for_each(|cut| assert_eq!(distance(&sound[..cut], ["a", "b"]), None));
    }
}
