//! Edits the strings in nested Python data, copying only what changes.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::history::Edit;
use crate::python::boundary;
use crate::text::Text;

pyo3::import_exception!(deerflow_core._errors, InputLimitError);

const DEEPEST: usize = 128;
/// No shorter number is personal data.
const SMALLEST_NUMBER: u64 = 1_000_000;
/// The types of blocks, and of their sources, whose `url` is that of media.
const MEDIA: [&str; 5] = ["image", "audio", "video", "file", "url"];

type Value<'py> = Bound<'py, PyAny>;

/// What kind of data is being walked.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Arguments: every key and value is text, and a key is its value's cue.
    Data,
    /// Content blocks: ids, signatures and encoded media must reach the provider as they are.
    Blocks,
}

/// `value` with its strings edited, or `None` if none changed.
pub fn edit<'py>(
    value: &Value<'py>,
    shape: Shape,
    edit: &mut Edit<'_>,
) -> PyResult<Option<Value<'py>>> {
    let is_sent = shape == Shape::Blocks;
    Walk { edit, is_sent }.value(value, shape, None, 0)
}

struct Walk<'a, 'b> {
    edit: &'a mut Edit<'b>,
    /// Whether this goes to a provider, whose client turns objects into JSON after we have looked.
    is_sent: bool,
}

impl Walk<'_, '_> {
    fn value<'py>(
        &mut self,
        value: &Value<'py>,
        shape: Shape,
        key: Option<&str>,
        depth: usize,
    ) -> PyResult<Option<Value<'py>>> {
        if let Ok(string) = value.cast::<PyString>() {
            self.text(value.py(), key, &boundary::text(string)?)
        } else if let Ok(dict) = value.cast::<PyDict>() {
            self.dict(dict, shape, deeper(depth)?)
        } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
            let depth = deeper(depth)?;
            let mut items = value.try_iter()?.collect::<PyResult<Vec<_>>>()?;
            let mut changed = false;
            for item in &mut items {
                if let Some(new) = self.value(item, shape, key, depth)? {
                    (*item, changed) = (new, true);
                }
            }
            changed
                .then(|| Ok(PyList::new(value.py(), items)?.into_any()))
                .transpose()
        } else if shape == Shape::Data
            && value.is_instance_of::<PyInt>()
            && !value.is_instance_of::<PyBool>()
        {
            match value.extract::<u64>() {
                Ok(n) if n >= SMALLEST_NUMBER => {
                    self.text(value.py(), key, &n.to_string().as_str().into())
                }
                _ => Ok(None),
            }
        } else if self.is_sent
            && let Some(plain) = as_json(value, shape)?
        {
            self.value(&plain, shape, key, deeper(depth)?)
        } else {
            Ok(None)
        }
    }

    fn text<'py>(
        &mut self,
        py: Python<'py>,
        key: Option<&str>,
        text: &Text<'_>,
    ) -> PyResult<Option<Value<'py>>> {
        let edited = boundary::run(py, text.as_bytes().len(), || (self.edit)(key, text))??;
        edited
            .map(|bytes| Ok(boundary::string(py, &bytes)?.into_any()))
            .transpose()
    }

    fn dict<'py>(
        &mut self,
        dict: &Bound<'py, PyDict>,
        shape: Shape,
        depth: usize,
    ) -> PyResult<Option<Value<'py>>> {
        if shape == Shape::Blocks && is_signed(dict)? {
            return Ok(None);
        }
        // A detector may run Python, which could change the dict under an iterator.
        let mut items: Vec<_> = dict.iter().collect();
        let mut changed = false;
        for (key, value) in &mut items {
            let name = key
                .cast::<PyString>()
                .ok()
                .map(|key| key.to_string_lossy().into_owned());
            let edited = match (shape, name.as_deref()) {
                (Shape::Data, name) => {
                    if let Some(new) = self.value(key, shape, None, depth)? {
                        (*key, changed) = (new, true);
                    }
                    self.value(value, shape, name, depth)?
                }
                (_, Some("args" | "arguments" | "input" | "json")) => {
                    self.value(value, Shape::Data, None, depth)?
                }
                (_, Some(name)) if is_opaque(dict, name, value)? => None,
                (_, name) => self.value(value, shape, name, depth)?,
            };
            if let Some(new) = edited {
                (*value, changed) = (new, true);
            }
        }
        if !changed {
            return Ok(None);
        }
        let copy = PyDict::new(dict.py());
        items
            .into_iter()
            .try_for_each(|(key, value)| copy.set_item(key, value))?;
        Ok(Some(copy.into_any()))
    }
}

/// The JSON form of a model, dataclass, enum, set or the like.
fn as_json<'py>(value: &Value<'py>, shape: Shape) -> PyResult<Option<Value<'py>>> {
    let py = value.py();
    let is_number = value.is_instance_of::<PyInt>() || value.is_instance_of::<PyFloat>();
    let is_media = shape == Shape::Blocks && value.is_instance_of::<PyBytes>();
    if value.is_none() || is_number || is_media {
        return Ok(None);
    }
    let convert = py.import("pydantic_core")?.getattr("to_jsonable_python")?;
    match boundary::call(&convert, &PyTuple::new(py, [value])?, None) {
        // It has none, so no client can send it.
        Err(error) if error.is_instance_of::<PyValueError>(py) => Ok(None),
        converted => converted.map(Some),
    }
}

fn deeper(depth: usize) -> PyResult<usize> {
    if depth >= DEEPEST {
        let message = format!("a message or tool call is nested more than {DEEPEST} levels deep");
        return Err(InputLimitError::new_err(message));
    }
    Ok(depth + 1)
}

fn field(dict: &Bound<'_, PyDict>, name: &str) -> PyResult<String> {
    Ok(dict
        .get_item(name)?
        .and_then(|value| value.extract().ok())
        .unwrap_or_default())
}

/// Reasoning that the provider checks against its signature, or keeps under an id.
fn is_signed(block: &Bound<'_, PyDict>) -> PyResult<bool> {
    Ok(match field(block, "type")?.as_str() {
        "redacted_thinking" => true,
        "thinking" | "reasoning" | "reasoning_content" => {
            let marks = [
                "signature",
                "encrypted_content",
                "extras",
                "id",
                "reasoning_content",
            ];
            marks
                .iter()
                .any(|mark| block.contains(mark).unwrap_or(false))
        }
        _ => false,
    })
}

fn is_opaque(block: &Bound<'_, PyDict>, name: &str, value: &Value<'_>) -> PyResult<bool> {
    // The provider fetches media, and the model never reads the address. A signed one holds keys.
    if [
        "image_url",
        "video_url",
        "audio_url",
        "file_url",
        "file_uri",
    ]
    .contains(&name)
    {
        return Ok(true);
    }
    let Ok(value) = value.cast::<PyString>() else {
        return Ok(false);
    };
    Ok(match name {
        "type" | "id" | "call_id" | "tool_call_id" | "tool_use_id" | "file_id" | "signature"
        | "thought_signature" | "encrypted_content" | "encrypted_index" | "mime_type"
        | "media_type" | "source_type" | "base64" => true,
        "name" => ["input", "args", "arguments"]
            .iter()
            .any(|key| block.contains(key).unwrap_or(false)),
        "data" => {
            let kinds = [field(block, "type")?, field(block, "source_type")?];
            let is = |names: &[&str]| kinds.iter().any(|kind| names.contains(&kind.as_str()));
            !is(&["text"])
                && (is(&["base64", "image", "audio", "media"]) || block.contains("format")?)
        }
        "result" => field(block, "type")? == "image_generation_call",
        "url" if MEDIA.contains(&field(block, "type")?.as_str()) => true,
        "url" | "file_data" => value.to_str().is_ok_and(|url| {
            url.starts_with("data:")
                && url
                    .split_once(',')
                    .is_some_and(|(head, _)| head.ends_with(";base64"))
        }),
        _ => false,
    })
}

/// A copy of `value`'s lists and dicts, by which to notice an edit in place.
pub fn snapshot<'py>(value: &Value<'py>, depth: usize) -> PyResult<Value<'py>> {
    if depth >= DEEPEST {
        Ok(value.clone())
    } else if let Ok(list) = value.cast::<PyList>() {
        let items = list.iter().map(|item| snapshot(&item, depth + 1));
        Ok(PyList::new(value.py(), items.collect::<PyResult<Vec<_>>>()?)?.into_any())
    } else if let Ok(dict) = value.cast::<PyDict>() {
        let copy = dict.copy()?;
        for (key, item) in dict.iter().collect::<Vec<_>>() {
            copy.set_item(key, snapshot(&item, depth + 1)?)?;
        }
        Ok(copy.into_any())
    } else {
        Ok(value.clone())
    }
}

/// The characters of all the strings in `value`.
pub fn size(value: &Value<'_>, depth: usize) -> usize {
    if value.is_instance_of::<PyString>() {
        value.len().unwrap_or(0)
    } else if depth >= DEEPEST {
        0
    } else if let Ok(list) = value.cast::<PyList>() {
        list.iter().map(|item| size(&item, depth + 1)).sum()
    } else if let Ok(dict) = value.cast::<PyDict>() {
        dict.iter().map(|(_, item)| size(&item, depth + 1)).sum()
    } else {
        0
    }
}
