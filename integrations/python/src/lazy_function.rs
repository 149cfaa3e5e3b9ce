//! A built-in function that stands for one whose code may not be there yet. Numba calls only built-in functions,
//! and keeps them in dictionaries, so one cannot be given another address later.

use pyo3::ffi::{self, PyMethodDef, PyMethodDefPointer, PyObject};
use pyo3::prelude::*;
use pyo3::types::PyList;
use std::mem::transmute;
use std::ptr::null_mut;

type Method =
    unsafe extern "C-unwind" fn(*mut PyObject, *mut PyObject, *mut PyObject) -> *mut PyObject;

// CPython may end the thread in it, by unwinding.
unsafe extern "C-unwind" {
    fn PyObject_CallNoArgs(callable: *mut PyObject) -> *mut PyObject;
}

/// `state` is a list of the real function, or `None` before the first call, and of what gives that function.
/// This frame has nothing to drop, so that a thread can be unwound through it.
unsafe extern "C-unwind" fn call(
    state: *mut PyObject,
    arguments: *mut PyObject,
    keywords: *mut PyObject,
) -> *mut PyObject {
    // SAFETY: CPython calls it with the GIL held, and with the list that `lazy_function` has filled. The first
    // item is set once, so it lives as long as the list.
    unsafe {
        if ffi::PyList_GetItem(state, 0) == ffi::Py_None() {
            let made = PyObject_CallNoArgs(ffi::PyList_GetItem(state, 1));
            if made.is_null() {
                return null_mut();
            }
            // Another thread may have been quicker.
            if ffi::PyList_GetItem(state, 0) == ffi::Py_None() {
                ffi::PyList_SetItem(state, 0, made);
            } else {
                ffi::Py_DecRef(made);
            }
        }
        let function = ffi::PyList_GetItem(state, 0);
        // For anything but a built-in function, that has set an exception.
        let Some(address) = ffi::PyCFunction_GetFunction(function) else { return null_mut() };
        let method = transmute::<ffi::PyCFunction, Method>(address);
        method(ffi::PyCFunction_GetSelf(function), arguments, keywords)
    }
}

static mut DEFINITION: PyMethodDef = PyMethodDef {
    ml_name: c"compiled".as_ptr(),
    ml_meth: PyMethodDefPointer {
        // SAFETY: the two conventions differ only in whether Rust expects unwinding, and the caller is C.
        PyCFunctionWithKeywords: unsafe { transmute::<Method, ffi::PyCFunctionWithKeywords>(call) },
    },
    ml_flags: ffi::METH_VARARGS | ffi::METH_KEYWORDS,
    ml_doc: c"compiled wrapper".as_ptr(),
};

/// Its first call asks `make` for the real function, which must take a tuple and keywords. If `make` raises, so
/// does that call, and the next one asks again. `state` is an empty list, which becomes its `__self__`.
#[pyfunction]
pub fn lazy_function<'py>(
    state: &Bound<'py, PyList>,
    make: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = make.py();
    state.insert(0, make)?;
    state.insert(0, py.None())?;
    // SAFETY: the definition lasts for ever and is only read. The result is a new reference, or null.
    unsafe {
        let function = ffi::PyCFunction_NewEx(&raw mut DEFINITION, state.as_ptr(), null_mut());
        Bound::from_owned_ptr_or_err(py, function)
    }
}
