//! JUnit XML, read as a stream.

use anyhow::{Context, ensure};
use quick_xml::{
    Reader, XmlVersion,
    events::{BytesStart, Event},
};

use super::{SEPARATOR, Tests};

/// How deep XML may go. Real suites stay under ten.
const DEEPEST: usize = 100;

/// Counts the cases themselves. The totals on a suite are only what its writer says.
pub(super) fn read(xml: &str) -> anyhow::Result<Tests> {
    const BROKEN: &str = "it is not whole XML";
    let (mut reader, mut open, mut tests) = (Reader::from_str(xml), Vec::<Element>::new(), Tests::default());
    reader.config_mut().expand_empty_elements = true;
    loop {
        match reader.read_event().context(BROKEN)? {
            Event::Start(tag) => {
                ensure!(open.len() < DEEPEST, "it is nested too deeply");
                let element = Element::read(&tag, open.last_mut()).context(BROKEN)?;
                open.push(element);
            }
            Event::End(_) => open.pop().context(BROKEN)?.count_in(&mut tests),
            Event::Eof => return open.is_empty().then_some(tests).context(BROKEN),
            _ => {}
        }
    }
}

/// An element that is being read, with what its children have said of it.
#[derive(Default)]
struct Element {
    is_case: bool,
    is_suite: bool,
    holds_tests: bool,
    name: String,
    skipped: bool,
    failed: bool,
    errored: bool,
    unloadable: bool,
}

impl Element {
    fn read(tag: &BytesStart<'_>, parent: Option<&mut Self>) -> anyhow::Result<Self> {
        let attribute = |name: &str| {
            let value =
                tag.try_get_attribute(name)?.map(|found| found.normalized_value(XmlVersion::Implicit1_0));
            anyhow::Ok(value.transpose()?.unwrap_or_default())
        };
        match (tag.local_name().as_ref(), parent) {
            (kind @ ("testcase" | "testsuite" | "testsuites"), parent) => {
                parent.into_iter().for_each(|parent| parent.holds_tests = true);
                let parts = [attribute("classname")?, attribute("name")?];
                let name = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(SEPARATOR);
                let (is_case, skipped) =
                    (kind == "testcase", ["notrun", "disabled", "skipped"].contains(&&*attribute("status")?));
                return Ok(Self { is_case, is_suite: !is_case, name, skipped, ..Self::default() });
            }
            ("skipped", Some(parent)) => parent.skipped = true,
            (kind @ ("failure" | "error"), Some(parent)) => {
                parent.errored |= kind == "error";
                parent.failed = true;
                parent.unloadable |= parent.is_suite || attribute("message")? == "collection failure";
            }
            _ => {}
        }
        Ok(Self::default())
    }

    fn count_in(self, tests: &mut Tests) {
        // Node's runner puts a failure beside the `skipped` of a test that is marked to do.
        if self.is_case && self.skipped && !self.errored {
            tests.skipped.push(self.name);
        } else if self.failed && (self.is_case || self.is_suite) {
            tests.unloadable.extend(self.unloadable.then(|| self.name.clone()));
            tests.failed.push(self.name);
        } else if self.is_case {
            tests.passed.push(self.name);
        } else if self.is_suite && self.holds_tests {
            tests.parents.insert(self.name);
        }
    }
}
