//! Triage and stress results as JUnit XML.

use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use quick_junit::{NonSuccessKind, Property, Report, TestCase, TestCaseStatus, TestSuite};

use super::triage::TriageResult;
use crate::journal::StressEnd;
use crate::report::stress::evidence;
use crate::session::Session;
use crate::session::stress::{Phase, Round, Stress, StressInferior};

pub fn triage(result: &TriageResult) -> Result<String> {
    let mut outcome = TestCaseStatus::success();
    if result.is_failure {
        outcome = status(NonSuccessKind::Failure, &result.headline);
        outcome.set_type(format!("{:?}", result.report.outcome).to_lowercase()).set_description(result.page.plain());
    } else if result.is_incomplete {
        outcome = status(NonSuccessKind::Error, &result.report.unseen.join(" "));
    }
    let mut case = TestCase::new(result.origin.name(), outcome);
    case.set_time(Duration::from_secs_f64(result.seconds));
    single_case("triage", case)
}

/// For a run of this subcommand that has no result.
pub fn error(subcommand: &str, name: &str, message: &str) -> Result<String> {
    single_case(subcommand, TestCase::new(name, status(NonSuccessKind::Error, message)))
}

fn single_case(subcommand: &str, mut case: TestCase) -> Result<String> {
    case.set_classname(format!("wavebreak.{subcommand}"));
    let mut suite = TestSuite::new(subcommand);
    suite.add_test_case(case);
    let mut report = Report::new("wavebreak");
    report.add_test_suite(suite);
    Ok(report.to_string()?)
}

/// A suite for each round, and a case for each inferior.
pub fn stress(session: &Session, stress: &Stress) -> Result<String> {
    let mut report = Report::new("wavebreak stress");
    let was_run = |round: &&Round| round.is_complete || stress.finish == Some(StressEnd::Interrupted);
    for (index, round) in stress.counted_rounds().filter(was_run).enumerate() {
        let name = format!("round {} ({} inferiors)", index + 1, round.inferiors);
        let mut suite = TestSuite::new(&name);
        suite.add_properties(session.info.program.iter().map(|name| Property::new("program", name.to_string())));
        suite.set_time(round.clock(session.now));
        suite.add_test_cases(round.rows.iter().map(|row| case(session, round, row, &name)));
        let surplus = round.round_failure().map(|surplus| status(NonSuccessKind::Failure, &surplus));
        suite.add_test_cases(surplus.map(|status| TestCase::new("children", status)));
        report.add_test_suite(suite);
    }
    let ending = match &stress.finish {
        Some(StressEnd::Completed) => None,
        Some(StressEnd::Skipped(reason)) => Some(TestCaseStatus::skipped().set_message(reason).clone()),
        Some(StressEnd::Error(reason)) => Some(status(NonSuccessKind::Error, reason)),
        Some(StressEnd::Interrupted) | None => Some(status(NonSuccessKind::Error, "the run was interrupted")),
    };
    if let Some(status) = ending {
        let mut suite = TestSuite::new("run");
        suite.add_test_case(TestCase::new("stress", status));
        report.add_test_suite(suite);
    }
    Ok(report.to_string()?)
}

fn case(session: &Session, round: &Round, row: &StressInferior, class: &str) -> TestCase {
    let status = match &row.failure {
        Some(failure) => {
            let sections = evidence(session, round, row).into_iter();
            let details = sections.map(|(heading, lines)| format!("{heading}:\n  {}", lines.join("\n  "))).join("\n");
            status(NonSuccessKind::Failure, &failure.message).set_description(details).clone()
        }
        None if row.has_passed() => TestCaseStatus::success(),
        None => TestCaseStatus::skipped().set_message("the run was interrupted").clone(),
    };
    let mut case = TestCase::new(format!("inferior {}", row.number), status);
    case.set_classname(class);
    if let Some((end, start)) = row.ended().zip(row.entered(Phase::Starting).or(row.entered(Phase::Main))) {
        case.set_time(end.saturating_sub(start));
    }
    case
}

fn status(kind: NonSuccessKind, message: &str) -> TestCaseStatus {
    TestCaseStatus::non_success(kind).set_message(message).clone()
}
