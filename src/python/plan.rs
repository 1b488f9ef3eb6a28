//! Bindings for `plan`.

use std::collections::HashMap;

use pyo3::prelude::*;

use super::boundary::catching;
use crate::dispatch::plan::{self, NodeHook, PlanError, WrapHook, Wrapper};

pyo3::import_exception!(deerflow_core._errors, ConfigError);

/// Read from the attributes of `_dispatch.members.Member`.
#[derive(FromPyObject)]
struct Member<'py> {
    name: Bound<'py, pyo3::types::PyString>,
    internal: bool,
    stage: Option<String>,
    nodes: HashMap<String, Vec<String>>,
    wraps: HashMap<String, bool>,
}

impl TryFrom<Member<'_>> for plan::Member {
    type Error = PlanError;

    fn try_from(mut member: Member<'_>) -> Result<Self, PlanError> {
        let wrapper = |&native: &bool| match native {
            true => Wrapper::Native,
            false => Wrapper::Python,
        };
        Ok(Self {
            name: member.name.to_string_lossy().into_owned(),
            internal: member.internal,
            stage: member.stage.as_deref().map(str::parse).transpose()?,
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
            let plan = members.and_then(plan::Plan::new);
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
