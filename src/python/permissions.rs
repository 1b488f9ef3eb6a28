//! The permission policy. Python passes plain records, whose choices are words.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::boundary;
use super::shell::parsing_cost;
use crate::permissions::{
    Call, Cause, Config, Depth, File, Kind, Objection, OrderedRule, Paths, Policy, RuleList, Site,
    Verdict,
};
use crate::shell::Action;

pyo3::import_exception!(deerflow_core._errors, ConfigError);

const VERDICTS: [(&str, Verdict); 3] = [
    ("allow", Verdict::Allow),
    ("ask", Verdict::Ask),
    ("deny", Verdict::Deny),
];
const KINDS: [(&str, Kind); 4] = [
    ("unknown", Kind::Unknown),
    ("known", Kind::Known),
    ("opaque", Kind::Opaque),
    ("helper", Kind::Helper),
];
const PATHS: [(&str, Paths); 4] = [
    ("real", Paths::Real),
    ("virtual", Paths::Virtual),
    ("stored", Paths::Stored),
    ("either", Paths::Either),
];
/// A use of a path, with whether it gives the content away and whether it has wildcards.
type PathUse = (Action, Depth, bool, bool);
const USES: [(&str, PathUse); 8] = [
    ("read", (Action::Read, Depth::Itself, false, false)),
    ("filter", (Action::Read, Depth::Itself, false, true)),
    ("search", (Action::Read, Depth::Search, false, false)),
    ("copy", (Action::Read, Depth::Contents, false, false)),
    ("write", (Action::Write, Depth::Itself, false, false)),
    ("edit", (Action::Write, Depth::Itself, true, false)),
    ("delete", (Action::Delete, Depth::Contents, false, false)),
    ("move", (Action::Delete, Depth::Contents, true, false)),
];

type Str<'py> = Bound<'py, PyString>;

fn choose<T: Copy>(choices: &[(&str, T)], word: &Str<'_>) -> PyResult<T> {
    let word = word.to_str()?;
    let found = choices.iter().find(|(name, _)| *name == word);
    let unknown = || PyValueError::new_err(format!("{word:?} is not one of the choices"));
    Ok(found.ok_or_else(unknown)?.1)
}

fn text(string: &Str<'_>) -> PyResult<String> {
    Ok(boundary::text(string)?.as_str().into())
}

fn texts(strings: &[Str<'_>]) -> PyResult<Vec<String>> {
    strings.iter().map(text).collect()
}

#[derive(FromPyObject)]
struct ConfigFields<'py> {
    lists: Vec<(Str<'py>, Vec<Str<'py>>, bool)>,
    ordered: Vec<(Str<'py>, bool, Str<'py>)>,
    default: Str<'py>,
    on_secret: Str<'py>,
    read_only: bool,
    allows_reads: bool,
    allows_edits: bool,
    directories: Vec<Str<'py>>,
    home: Str<'py>,
    temporary: Str<'py>,
}

impl ConfigFields<'_> {
    fn read(&self) -> PyResult<Config> {
        let lists = self.lists.iter().map(|(verdict, rules, is_lenient)| {
            Ok(RuleList {
                verdict: choose(&VERDICTS, verdict)?,
                rules: texts(rules)?,
                is_lenient: *is_lenient,
            })
        });
        let ordered = self.ordered.iter().map(|(verdict, writes, path)| {
            Ok(OrderedRule {
                verdict: choose(&VERDICTS, verdict)?,
                writes: *writes,
                path: text(path)?,
            })
        });
        Ok(Config {
            lists: lists.collect::<PyResult<_>>()?,
            ordered: ordered.collect::<PyResult<_>>()?,
            default: choose(&VERDICTS, &self.default)?,
            on_secret: choose(&VERDICTS, &self.on_secret)?,
            read_only: self.read_only,
            allows_reads: self.allows_reads,
            allows_edits: self.allows_edits,
            directories: texts(&self.directories)?,
            home: text(&self.home)?,
            temporary: text(&self.temporary)?,
        })
    }
}

#[derive(FromPyObject)]
struct CallFields<'py> {
    names: Vec<Str<'py>>,
    kind: Str<'py>,
    commands: Vec<Str<'py>>,
    files: Vec<(Str<'py>, Str<'py>)>,
    hosts: Vec<Str<'py>>,
    arguments: Vec<Str<'py>>,
    has_secret: bool,
}

impl CallFields<'_> {
    fn read(&self) -> PyResult<Call> {
        let files = self.files.iter().map(|(word, path)| {
            let (action, depth, reveals, is_glob) = choose(&USES, word)?;
            Ok(File {
                action,
                path: text(path)?,
                is_glob,
                depth,
                reveals,
            })
        });
        Ok(Call {
            names: texts(&self.names)?,
            kind: choose(&KINDS, &self.kind)?,
            commands: texts(&self.commands)?,
            files: files.collect::<PyResult<_>>()?,
            hosts: texts(&self.hosts)?,
            arguments: texts(&self.arguments)?,
            has_secret: self.has_secret,
        })
    }
}

#[derive(FromPyObject)]
struct SiteFields<'py> {
    projects: Vec<Str<'py>>,
    start: Str<'py>,
    paths: Str<'py>,
    is_confined: bool,
}

/// `folder` as an absolute path. One that starts with `/` stays as it is on Windows too.
fn absolute(folder: &Str<'_>) -> PyResult<String> {
    let folder = text(folder)?;
    Ok(match std::path::absolute(&folder) {
        Ok(path) if !folder.starts_with('/') => path.to_string_lossy().into_owned(),
        _ => folder,
    })
}

impl SiteFields<'_> {
    fn read(&self) -> PyResult<Site> {
        Ok(Site {
            projects: (self.projects.iter().map(absolute)).collect::<PyResult<_>>()?,
            start: absolute(&self.start)?,
            paths: choose(&PATHS, &self.paths)?,
            is_confined: self.is_confined,
        })
    }
}

/// The verdict, the cause, the rule if that is the cause, and the subject.
type Row = (&'static str, &'static str, String, String);

fn row(objection: Objection) -> Row {
    let (cause, rule) = match objection.cause {
        Cause::Rule(rule) => ("rule", rule),
        Cause::Default => ("default", String::new()),
        Cause::ReadOnly => ("read-only", String::new()),
        Cause::Workspace => ("workspace", String::new()),
        Cause::Secret => ("secret", String::new()),
        Cause::Unreadable => ("unreadable", String::new()),
    };
    let verdict = VERDICTS[objection.verdict as usize].0;
    (verdict, cause, rule, objection.subject)
}

#[pyclass(frozen, module = "deerflow_core._native")]
struct PermissionPolicy(Policy);

#[pymethods]
impl PermissionPolicy {
    #[new]
    fn new(config: ConfigFields<'_>) -> PyResult<Self> {
        let config = config.read()?;
        let compile = || Policy::new(config).map_err(|e| ConfigError::new_err(e.to_string()));
        boundary::catching(compile).map(Self)
    }

    #[getter]
    fn skipped(&self) -> Vec<String> {
        self.0.skipped().iter().map(ToString::to_string).collect()
    }

    fn decide(
        &self,
        py: Python<'_>,
        call: CallFields<'_>,
        site: SiteFields<'_>,
    ) -> PyResult<Vec<Row>> {
        let (call, site) = (call.read()?, site.read()?);
        // A disk may be slow however short the call is, so the GIL is always given up.
        let objections = boundary::run(py, usize::MAX, || self.0.decide(&call, &site))?;
        Ok(objections.into_iter().map(row).collect())
    }

    fn decide_without_disk(
        &self,
        py: Python<'_>,
        call: CallFields<'_>,
        site: SiteFields<'_>,
    ) -> PyResult<Option<Vec<Row>>> {
        let (call, site) = (call.read()?, site.read()?);
        let cost = call.commands.iter().map(|one| parsing_cost(one)).sum();
        let objections = boundary::run(py, cost, || self.0.decide_without_disk(&call, &site))?;
        Ok(objections.map(|all| all.into_iter().map(row).collect()))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PermissionPolicy>()
}
