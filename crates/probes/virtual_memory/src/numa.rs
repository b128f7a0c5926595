//! Whether a NUMA node can give this process memory, as far as /sys and /proc show.

use std::fs::read_to_string;
use std::ops::RangeInclusive;

/// What keeps the driver from allocating on this node, if anything is known to.
pub fn lack_of(node: i32) -> Option<&'static str> {
    lack_among(node as u32, |path| read_to_string(path).ok())
}

/// `read` gives the text of a file. One that cannot be read proves nothing.
fn lack_among(node: u32, read: impl Fn(&str) -> Option<String>) -> Option<&'static str> {
    let of_nodes = |file: &str| read(&format!("/sys/devices/system/node/{file}"));
    let status = read("/proc/self/status").unwrap_or_default();
    let allowed = |key| status.lines().find_map(|line| line.strip_prefix(key));
    let lacks_node = |list: &str| !ranges(list).iter().any(|range| range.contains(&node));
    if of_nodes("has_memory").is_some_and(|list| lacks_node(&list)) {
        return Some("has no memory");
    }
    if allowed("Mems_allowed_list:").is_some_and(lacks_node) {
        return Some("is not allowed to this process");
    }
    let cpus = ranges(&of_nodes(&format!("node{node}/cpulist"))?);
    let ours = ranges(allowed("Cpus_allowed_list:")?);
    let is_ours = |cpus: &RangeInclusive<u32>| {
        ours.iter().any(|ours| ours.start() <= cpus.end() && cpus.start() <= ours.end())
    };
    (!cpus.iter().any(is_ours)).then_some("has no CPU that this process may use")
}

/// Reads a list such as `0-3,8`.
fn ranges(list: &str) -> Vec<RangeInclusive<u32>> {
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').filter_map(range).collect()
}

#[cfg(test)]
mod tests {
    use super::lack_among;

    #[test]
    fn a_node_needs_memory_permission_and_a_cpu() {
        let read = |path: &str| {
            Some(String::from(match path.trim_start_matches("/sys/devices/system/node/") {
                "/proc/self/status" => "Cpus_allowed_list:\t0-3,9\nMems_allowed_list:\t0-2,4-5\n",
                "has_memory" => "0,2-5\n",
                "node0/cpulist" => "8-11\n",
                "node2/cpulist" => "\n",
                "node4/cpulist" => "4-7\n",
                _ => return None,
            }))
        };
        let no_cpu = Some("has no CPU that this process may use");
        assert_eq!(
            [0, 1, 2, 3, 4, 5].map(|node| lack_among(node, read)),
            [None, Some("has no memory"), no_cpu, Some("is not allowed to this process"), no_cpu, None]
        );
        assert_eq!(lack_among(0, |_| None), None);
    }
}
