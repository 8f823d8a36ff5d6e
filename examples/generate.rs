//! Streams the answer to a prompt, through an iterator. It needs no crates.

use std::error::Error;
use std::ffi::{c_void, CStr, CString};
use std::io::Write;
use std::os::raw::c_char;
use std::process::ExitCode;
use std::ptr::null_mut;

type Raw = *mut c_void;
type Result<T> = std::result::Result<T, Box<dyn Error>>;

extern "C" {
    fn omni_error_message(error: Raw) -> *const c_char;
    fn omni_error_release(error: Raw);
    fn omni_runtime_create(options: Raw, runtime: *mut Raw, error: *mut Raw) -> i32;
    fn omni_runtime_release(runtime: Raw);
    fn omni_model_load(
        runtime: Raw,
        path: *const c_char,
        options: Raw,
        model: *mut Raw,
        error: *mut Raw,
    ) -> i32;
    fn omni_model_release(model: Raw);
    fn omni_generator_create(model: Raw, options: Raw, out: *mut Raw, error: *mut Raw) -> i32;
    fn omni_generator_submit_text(
        generator: Raw,
        text: *const u8,
        length: usize,
        options: Raw,
        request: *mut i64,
        error: *mut Raw,
    ) -> i32;
    fn omni_generator_next(generator: Raw, event: *mut Raw, error: *mut Raw) -> i32;
    fn omni_generator_release(generator: Raw);
    fn omni_event_text(event: Raw, length: *mut usize) -> *const u8;
}

/// A pointer, and the function that releases it.
struct Handle(Raw, unsafe extern "C" fn(Raw));

impl Drop for Handle {
    fn drop(&mut self) {
        unsafe { self.1(self.0) }
    }
}

/// Calls a fallible function with a place for its error.
fn call(function: impl FnOnce(*mut Raw) -> i32) -> Result<()> {
    let mut error = Handle(null_mut(), omni_error_release);
    if function(&mut error.0) == 0 {
        return Ok(());
    }
    let message = unsafe { CStr::from_ptr(omni_error_message(error.0)) };
    Err(message.to_string_lossy().into())
}

struct Generator(Handle);

impl Generator {
    fn load(path: &str) -> Result<Self> {
        let (path, none) = (CString::new(path)?, null_mut());
        let mut runtime = Handle(none, omni_runtime_release);
        let mut model = Handle(none, omni_model_release);
        let mut generator = Handle(none, omni_generator_release);
        call(|e| unsafe { omni_runtime_create(none, &mut runtime.0, e) })?;
        call(|e| unsafe { omni_model_load(runtime.0, path.as_ptr(), none, &mut model.0, e) })?;
        call(|e| unsafe { omni_generator_create(model.0, none, &mut generator.0, e) })?;
        // The generator keeps the other two alive.
        Ok(Self(generator))
    }

    fn submit(&self, prompt: &str) -> Result<i64> {
        let (Self(handle), text, mut id) = (self, prompt.as_ptr(), 0);
        call(|e| unsafe {
            omni_generator_submit_text(handle.0, text, prompt.len(), null_mut(), &mut id, e)
        })?;
        Ok(id)
    }
}

impl Iterator for Generator {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        let (Self(handle), mut event, mut length) = (self, null_mut(), 0);
        match call(|e| unsafe { omni_generator_next(handle.0, &mut event, e) }) {
            Err(error) => Some(Err(error)),
            Ok(()) if event.is_null() => None,
            Ok(()) => {
                // The text is lent only until the next pull.
                let text = unsafe { omni_event_text(event, &mut length) };
                let bytes = unsafe { std::slice::from_raw_parts(text, length) };
                Some(Ok(String::from_utf8_lossy(bytes).into()))
            }
        }
    }
}

fn answer(path: &str, prompt: &str) -> Result<()> {
    let generator = Generator::load(path)?;
    generator.submit(prompt)?;
    let mut out = std::io::stdout();
    for text in generator {
        write!(out, "{}", text?)?;
        out.flush()?;
    }
    Ok(writeln!(out)?)
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().collect();
    let result = match &arguments[..] {
        [_, path, prompt] => answer(path, prompt),
        _ => Err("usage: generate MODEL PROMPT".into()),
    };
    if let Err(error) = result {
        eprintln!("{error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
