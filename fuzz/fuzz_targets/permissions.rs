//! The permission policy: any rule is safe to compile, and no rule works against its list.
#![no_main]

use deerflow_core::permissions::{
    Call, Config, Depth, File, Kind, OrderedRule, Paths, Policy, RuleList, Site, Verdict,
};
use deerflow_core::shell::Action;
use deerflow_core_fuzz::{assert_linear, rng_for};

/// Nothing is there, so that the disk has no say in most results.
const PROJECT: &str = "/no-such-folder/project";

fn list(verdict: Verdict, rules: &[&str]) -> RuleList {
    RuleList {
        verdict,
        rules: rules.iter().map(|&rule| rule.into()).collect(),
        is_lenient: false,
    }
}

fn policy(default: Verdict, added: RuleList, ordered: &str) -> Option<Policy> {
    let denied = ["Read(.env)", "Edit(/src/**/*.lock)", "Bash(git push *)"];
    let allowed = ["Bash(echo *)", "Read(/docs/**)", "WebFetch(domain:*.test)"];
    let ordered = ordered.starts_with('/').then(|| OrderedRule {
        verdict: Verdict::Ask,
        writes: true,
        path: ordered.into(),
    });
    Policy::new(Config {
        lists: vec![
            list(Verdict::Deny, &denied),
            list(Verdict::Allow, &allowed),
            added,
        ],
        ordered: ordered.into_iter().collect(),
        default,
        on_secret: Verdict::Ask,
        home: "/no-such-folder/home".into(),
        ..Config::default()
    })
    .ok()
}

fn verdict(policy: &Policy, call: &Call, site: &Site) -> Verdict {
    let objections = policy.decide(call, site);
    let verdict = objections.first().map_or(Verdict::Allow, |one| one.verdict);
    assert!(objections.iter().all(|one| one.verdict == verdict));
    assert!(objections.is_empty() || verdict != Verdict::Allow);
    assert!((policy.decide_without_disk(call, site)).is_none_or(|same| same == objections));
    verdict
}

fn command(text: &str) -> Call {
    Call {
        names: vec!["Bash".into()],
        kind: Kind::Known,
        commands: vec![text.into()],
        ..Call::default()
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let input = &*String::from_utf8_lossy(data);
    let (rule, text) = input.split_once('\n').unwrap_or(("Edit", input));
    let mut rng = rng_for(data);
    let site = Site {
        projects: vec![PROJECT.into()],
        start: PROJECT.into(),
        paths: [Paths::Real, Paths::Virtual, Paths::Stored, Paths::Either][rng.usize(..4)],
        is_confined: rng.bool(),
    };
    let (is_command, is_glob) = (rng.bool(), rng.bool());
    let action = [Action::Read, Action::Write, Action::Delete][rng.usize(..3)];
    let call = |text: &str| match is_command {
        true => command(text),
        false => Call {
            files: vec![File {
                action,
                path: text.into(),
                is_glob,
                depth: Depth::Itself,
                reveals: false,
            }],
            hosts: vec![text.into()],
            kind: Kind::Known,
            ..Call::default()
        },
    };
    let default = [Verdict::Allow, Verdict::Ask][rng.usize(..2)];
    let Some(plain) = policy(default, RuleList::default(), rule) else {
        return;
    };
    let before = verdict(&plain, &call(text), &site);
    if let Some(stricter) = policy(default, list(Verdict::Deny, &[rule]), rule) {
        assert!(verdict(&stricter, &call(text), &site) >= before);
        assert_linear(text, &mut rng, |text| {
            drop(stricter.decide(&call(text), &site));
        });
    }
    if let Some(looser) = policy(default, list(Verdict::Allow, &[rule]), rule) {
        let after = verdict(&looser, &call(text), &site);
        assert!(before != Verdict::Deny || after == Verdict::Deny);
        assert!(after != Verdict::Deny || before == Verdict::Deny);
    }
    if !text.contains('\0') {
        let hidden = command(&format!("sudo git push\n{text}"));
        assert_eq!(verdict(&plain, &hidden, &site), Verdict::Deny);
    }
});
