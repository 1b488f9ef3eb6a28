//! Bindings for `plan`.

use std::collections::HashMap;

use pyo3::prelude::*;

use super::boundary::catching;
use crate::dispatch::plan::{self, NodeHook, Wrapper};
use crate::dispatch::{UnknownRole, WrapHook};

pyo3::import_exception!(deerflow_core._errors, ConfigError);

impl From<UnknownRole> for PyErr {
    fn from(error: UnknownRole) -> Self {
        ConfigError::new_err(error.to_string())
    }
}

/// Read from the attributes of `_fusion.members.Member`.
#[derive(FromPyObject)]
struct Member<'py> {
    name: Bound<'py, pyo3::types::PyString>,
    internal: bool,
    role: Option<String>,
    kind: Option<String>,
    nodes: HashMap<String, Vec<String>>,
    wraps: HashMap<String, bool>,
}

impl TryFrom<Member<'_>> for plan::Member {
    type Error = UnknownRole;

    fn try_from(mut member: Member<'_>) -> Result<Self, UnknownRole> {
        let wrapper = |&has_stages: &bool| match has_stages {
            true => Wrapper::Stages,
            false => Wrapper::Own,
        };
        Ok(Self {
            name: member.name.to_string_lossy().into_owned(),
            internal: member.internal,
            role: member.role.as_deref().map(str::parse).transpose()?,
            kind: member.kind,
            nodes: NodeHook::ALL.map(|hook| member.nodes.remove(hook.name())),
            wraps: WrapHook::ALL.map(|hook| member.wraps.get(hook.name()).map(wrapper)),
        })
    }
}

#[pyclass(frozen, module = "deerflow_core._native")]
struct Plan(plan::Plan);

#[pymethods]
impl Plan {
    #[new]
    fn new(members: Vec<Member<'_>>) -> PyResult<Self> {
        catching(|| {
            let members: Result<_, _> = members.into_iter().map(TryInto::try_into).collect();
            let plan = plan::Plan::new(members?);
            plan.map(Self)
                .map_err(|error| ConfigError::new_err(error.to_string()))
        })
    }

    fn nodes(&self) -> Vec<(&'static str, Vec<usize>, Vec<&str>)> {
        let all = NodeHook::ALL.map(|hook| (hook.name(), self.0.node(hook), self.0.jumps(hook)));
        all.into_iter().filter(|node| !node.1.is_empty()).collect()
    }

    fn wraps(&self) -> Vec<(&'static str, Vec<Vec<usize>>)> {
        let all = WrapHook::ALL.map(|hook| (hook.name(), self.0.layers(hook).to_vec()));
        all.into_iter().filter(|wrap| !wrap.1.is_empty()).collect()
    }

    fn explain(&self) -> String {
        self.0.to_string()
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Plan>()
}
