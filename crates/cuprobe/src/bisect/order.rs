//! Whether a list of version numbers runs from the oldest to the newest.

#[derive(PartialEq)]
pub enum Order {
    /// Or the labels are not version numbers.
    OldestFirst,
    NewestFirst,
    /// As `ls` or `sort` gives it, in which 535.104 comes before 535.54.
    Alphabetical {
        first_step_back: usize,
    },
    /// As by the date of release, across branches.
    Mixed {
        first_step_back: usize,
    },
}

pub fn of(labels: &[String]) -> Order {
    let Some(versions) = labels.iter().map(|label| numbers(label)).collect::<Option<Vec<_>>>() else {
        return Order::OldestFirst;
    };
    let Some(first_step_back) = (1..versions.len()).find(|&index| versions[index] < versions[index - 1])
    else {
        return Order::OldestFirst;
    };
    // In some locales, punctuation does not count.
    let bare: Vec<_> = labels.iter().map(|label| label.replace(|c: char| !c.is_alphanumeric(), "")).collect();
    if labels.is_sorted() || bare.is_sorted() {
        Order::Alphabetical { first_step_back }
    } else if versions.iter().rev().is_sorted() {
        Order::NewestFirst
    } else if labels.iter().rev().is_sorted() || bare.iter().rev().is_sorted() {
        Order::Alphabetical { first_step_back }
    } else {
        Order::Mixed { first_step_back }
    }
}

/// The first dotted number in a label, as in `driver-535.54.03.run`; or the only number, as in `R580`.
pub fn numbers(label: &str) -> Option<Vec<u64>> {
    let parts = label.split(|c: char| !c.is_ascii_digit() && c != '.').map(|part| part.trim_matches('.'));
    let parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
    let may_be_a_hash = label.len() >= 7 && label.bytes().all(|byte| byte.is_ascii_hexdigit());
    let number = match (parts.iter().find(|part| part.contains('.')), &parts[..]) {
        (Some(dotted), _) => dotted,
        (None, [only]) if !may_be_a_hash => only,
        _ => return None,
    };
    number.split('.').map(|digits| digits.parse().ok()).collect()
}
