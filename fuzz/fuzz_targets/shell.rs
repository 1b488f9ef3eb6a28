//! The shell classifier: sound findings and effects, and no way to lose a block by wrapping a command.
#![no_main]

use std::cmp::Reverse;
use std::sync::LazyLock;

use deerflow_core::shell::{Action, Classification, Classifier, Config, Verdict, join_argv};
use deerflow_core_fuzz::{assert_linear, rng_for};

static CLASSIFIER: LazyLock<Classifier> = LazyLock::new(Classifier::default);
static IN_WORKSPACE: LazyLock<Classifier> = LazyLock::new(|| {
    let config = Config {
        workspace: Some("/home/sam/app".into()),
        ..Config::default()
    };
    Classifier::new(&config).expect("the workspace is absolute")
});

fn check_effects(classifier: &Classifier, command: &str) {
    let effects = classifier.effects(command);
    for file in &effects.files {
        assert!(!file.path.contains('\0'));
        assert!(
            file.unknown
                .iter()
                .all(|part| file.path.get(part.clone()).is_some())
        );
        assert!(file.call.is_none_or(|call| call < effects.calls.len()));
    }
    for (index, call) in effects.calls.iter().enumerate() {
        assert!(call.parent.is_none_or(|parent| parent < index));
    }
    assert!(
        effects
            .sent_secrets
            .iter()
            .all(|host| effects.hosts.contains(host))
    );
    if effects.read_only {
        assert!(effects.files.iter().all(|file| file.action == Action::Read));
        assert!(effects.hosts.is_empty());
        assert!(effects.calls.iter().all(|call| call.is_read_only));
        let findings = classifier.classify(command).findings;
        assert!(findings.iter().all(|finding| !finding.destructive));
    }
}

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
    let classifier = if rng.bool() {
        &CLASSIFIER
    } else {
        &IN_WORKSPACE
    };
    check_effects(classifier, command);
    assert_linear(command, &mut rng, |text| drop(IN_WORKSPACE.classify(text)));
    assert_linear(command, &mut rng, |text| drop(classifier.effects(text)));
    let hide = |text: &str| CLASSIFIER.without_passwords(text);
    assert!(hide(command).is_none_or(|shown| shown == command || shown.contains("[REDACTED_")));
    assert_linear(command, &mut rng, |text| drop(hide(text)));
    if command.contains('\0') || command.trim().is_empty() {
        return;
    }
    match rng.u8(..5) {
        // Bash runs a complete line whatever follows it.
        0 => assert_eq!(
            classify(&format!("rm -rf /\n{command}")).verdict,
            Verdict::Block
        ),
        1 => assert_eq!(
            classify(&join_argv(&["echo", command])).verdict,
            Verdict::Pass
        ),
        2 if result.verdict == Verdict::Block => {
            let wrapped = join_argv(&["uv", "run", "bash", "-c", "--", command]);
            assert_eq!(classify(&wrapped).verdict, Verdict::Block);
        }
        _ if result.verdict == Verdict::Block => {
            let wrapped = join_argv(&["bash", "-c", "--", command]);
            assert_eq!(classify(&wrapped).verdict, Verdict::Block);
        }
        _ => {}
    }
});
