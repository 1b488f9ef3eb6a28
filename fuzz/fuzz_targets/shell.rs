//! The shell classifier: sound findings, and no way to lose a block by wrapping a command.
#![no_main]

use std::cmp::Reverse;
use std::sync::LazyLock;

use deerflow_core::shell::{Classification, Classifier, Verdict, join_argv};
use deerflow_core_fuzz::{assert_linear, rng_for};

static CLASSIFIER: LazyLock<Classifier> = LazyLock::new(Classifier::default);

fn classify(command: &str) -> Classification {
    let result = CLASSIFIER.classify(command);
    let findings = &result.findings;
    for finding in findings {
        assert!(command.get(finding.start..finding.end).is_some());
    }
    assert!(findings.is_sorted_by_key(|finding| (Reverse(finding.verdict), finding.start)));
    let worst = findings.iter().map(|finding| finding.verdict).max();
    assert_eq!(result.verdict, worst.unwrap_or_default());
    result
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let command = &*String::from_utf8_lossy(data);
    let mut rng = rng_for(data);
    let result = classify(command);
    assert_linear(command, &mut rng, |text| drop(CLASSIFIER.classify(text)));
    let hide = |text: &str| CLASSIFIER.without_passwords(text);
    assert!(hide(command).is_none_or(|shown| shown == command || shown.contains("[REDACTED_")));
    assert_linear(command, &mut rng, |text| drop(hide(text)));
    if command.contains('\0') || command.trim().is_empty() {
        return;
    }
    match rng.u8(..4) {
        // Bash runs a complete line whatever follows it.
        0 => assert_eq!(
            classify(&format!("rm -rf /\n{command}")).verdict,
            Verdict::Block
        ),
        1 => assert_eq!(
            classify(&join_argv(&["echo", command])).verdict,
            Verdict::Pass
        ),
        _ if result.verdict == Verdict::Block => {
            let wrapped = join_argv(&["bash", "-c", "--", command]);
            assert_eq!(classify(&wrapped).verdict, Verdict::Block);
        }
        _ => {}
    }
});
