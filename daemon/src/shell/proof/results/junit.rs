//! JUnit XML, read as a stream.

use anyhow::{Context, ensure};
use quick_xml::{
    Reader, XmlVersion,
    events::{BytesStart, Event},
};

use super::{SEPARATOR, Tests};

/// How deep XML may go. Real suites stay under ten.
const DEEPEST: usize = 100;
/// Under these names, Go's and Java's reporters write a case for a package or a class that never got to its tests.
const STAND_INS: [&str; 7] =
    ["[build failed]", "[setup failed]", "Failure", "TestMain", "initializationError", "classMethod", ""];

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
            Event::End(_) => match (open.pop().context(BROKEN)?, open.last_mut()) {
                (case, Some(suite)) if case.is_case && suite.is_suite => suite.cases.push(case),
                (element, _) => element.count_in(&mut tests),
            },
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
    cases: Vec<Element>,
    /// How many tests it says that it holds.
    declared: Option<usize>,
    took_no_time: bool,
    skipped: bool,
    failed: bool,
    errored: bool,
    flaky: bool,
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
                return Ok(Self {
                    is_case: kind == "testcase",
                    is_suite: kind != "testcase",
                    unloadable: STAND_INS.contains(&&*parts[1]) || parts[0] == "Test suite failed to run",
                    name: Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(SEPARATOR),
                    declared: attribute("tests")?.parse().ok(),
                    took_no_time: attribute("time")? == "0",
                    skipped: ["notrun", "disabled", "skipped"].contains(&&*attribute("status")?),
                    ..Self::default()
                });
            }
            ("skipped", Some(parent)) => parent.skipped = true,
            ("flakyFailure" | "flakyError", Some(parent)) => parent.flaky = true,
            (kind @ ("failure" | "error"), Some(parent)) => {
                parent.errored |= kind == "error";
                parent.failed = true;
                parent.unloadable |= parent.is_suite || attribute("message")? == "collection failure";
            }
            _ => {}
        }
        Ok(Self::default())
    }

    fn is_bare(&self) -> bool {
        !self.failed && !self.skipped
    }

    /// Two writers put in cases that look like passes, and leave them out of their own count. pytest-rerunfailures
    /// writes one before each new try of a test. jest-junit writes one for each `test.todo`.
    fn sort_out_surplus(&mut self, tests: &mut Tests) {
        let surplus = |cases: &[Self]| cases.len().saturating_sub(self.declared.unwrap_or(usize::MAX));
        if surplus(&self.cases) > 0 {
            self.cases.dedup_by(|later, earlier| {
                let is_rerun = earlier.is_bare() && earlier.name == later.name && !later.took_no_time;
                if is_rerun {
                    *earlier = Self { flaky: true, ..std::mem::take(later) };
                }
                is_rerun
            });
        }
        let to_do = surplus(&self.cases);
        let suspects =
            Vec::from_iter(self.cases.iter_mut().filter(|case| case.is_bare() && case.took_no_time));
        if to_do > 0 && suspects.len() > to_do {
            tests.unsure.extend(suspects.iter().map(|case| case.name.clone()));
        }
        suspects.into_iter().rev().take(to_do).for_each(|case| case.skipped = true);
    }

    fn count_in(mut self, tests: &mut Tests) {
        self.sort_out_surplus(tests);
        self.cases.into_iter().for_each(|case| case.count_in(tests));
        // Node's runner puts a failure beside the `skipped` of a test that is marked to do.
        if self.is_case && self.skipped && !self.errored {
            tests.skipped.push(self.name);
        } else if self.failed && (self.is_case || self.is_suite) {
            tests.unloadable.extend(self.unloadable.then(|| self.name.clone()));
            tests.failed.push(self.name);
        } else if self.is_case {
            tests.flaky.extend(self.flaky.then(|| self.name.clone()));
            tests.passed.push(self.name);
        } else if self.is_suite && self.holds_tests {
            tests.parents.insert(self.name);
        }
    }
}
