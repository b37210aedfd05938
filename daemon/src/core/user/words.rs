//! What the user has said about one goal or question.

use std::{ops::Deref, sync::Arc};

use vigil_protocol::intercom::MAX_TEXT;

use crate::core::prelude::*;

/// Whole messages, oldest first. Each step copies the state and compares the copies, so they share this list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Words(Arc<Vec<String>>);

impl Words {
    /// The oldest go only once all together are longer than one message may be.
    pub(in crate::core) fn keep(&mut self, words: &str) {
        let messages = Arc::make_mut(&mut self.0);
        messages.push(words.into());
        while messages.len() > 1 && messages.iter().map(String::len).sum::<usize>() > MAX_TEXT {
            messages.remove(0);
        }
    }
}

impl Deref for Words {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_message_goes_only_when_there_is_no_room_and_a_copy_keeps_it() {
        for (bytes, kept) in [(MAX_TEXT - 5, 2), (MAX_TEXT - 4, 1)] {
            let before = Words(vec!["First".to_owned()].into());
            let mut after = before.clone();
            after.keep(&"a".repeat(bytes));
            assert_eq!((after.len(), after[kept - 1].len()), (kept, bytes));
            assert_eq!(*before, ["First"]);
        }
    }
}
