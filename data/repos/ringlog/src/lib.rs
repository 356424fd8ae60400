use std::collections::VecDeque;

/// Keeps the most recent lines of a log, and forgets the rest.
pub struct RingLog {
    lines: VecDeque<String>,
    capacity: usize,
}

impl RingLog {
    pub fn new(capacity: usize) -> Self {
        RingLog { lines: VecDeque::new(), capacity }
    }

    /// Adds a line, and returns the one that it pushed out.
    pub fn push(&mut self, line: &str) -> Option<String> {
        self.lines.push_back(line.to_owned());
        if self.lines.len() > self.capacity {
            self.lines.pop_front()
        } else {
            None
        }
    }
}

#[test]
fn the_oldest_line_goes_first() {
    let mut log = RingLog::new(1);
    assert_eq!(log.push("start"), None);
    assert_eq!(log.push("stop").as_deref(), Some("start"));
}
