//! The ODBC functions that we use, from a driver manager that is loaded when the first connection needs it.
//!
//! Signatures and constants are those of unixODBC's `sql.h`, `sqlext.h` and `sqlucode.h`, where `SQLLEN` is as wide as a
//! pointer and `SQLWCHAR` is a UTF-16 unit.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;

use libloading::Library;
use tutti_record::{Error, Result};

use crate::database::{Failure, Outcome};

pub type Pointer = *mut c_void;

pub const ENVIRONMENT: i16 = 1;
pub const CONNECTION: i16 = 2;
pub const STATEMENT: i16 = 3;
pub const SUCCESS: i16 = 0;
pub const SUCCESS_WITH_INFO: i16 = 1;
pub const NO_DATA: i16 = 100;
pub const NULL_DATA: isize = -1;

/// The types of C buffers.
pub const C_CHAR: i16 = 1;
pub const C_DOUBLE: i16 = 8;
pub const C_BINARY: i16 = -2;
pub const C_WCHAR: i16 = -8;

/// The types of columns and parameters.
pub mod sql {
    pub const CHAR: i16 = 1;
    pub const NUMERIC: i16 = 2;
    pub const DECIMAL: i16 = 3;
    pub const INTEGER: i16 = 4;
    pub const SMALLINT: i16 = 5;
    pub const FLOAT: i16 = 6;
    pub const REAL: i16 = 7;
    pub const DOUBLE: i16 = 8;
    pub const VARCHAR: i16 = 12;
    pub const DATE: i16 = 91;
    pub const TIME: i16 = 92;
    pub const TIMESTAMP: i16 = 93;
    pub const LONGVARCHAR: i16 = -1;
    pub const BINARY: i16 = -2;
    pub const VARBINARY: i16 = -3;
    pub const LONGVARBINARY: i16 = -4;
    pub const BIGINT: i16 = -5;
    pub const TINYINT: i16 = -6;
    pub const BIT: i16 = -7;
    pub const WCHAR: i16 = -8;
    pub const WVARCHAR: i16 = -9;
    pub const WLONGVARCHAR: i16 = -10;
    pub const DB2_BLOB: i16 = -98;
    pub const SQL_SERVER_TIME: i16 = -154;
}

macro_rules! functions {
    ($($field:ident $symbol:literal ($($argument:ty),*);)*) => {
        pub struct Api {
            $(pub $field: unsafe extern "C" fn($($argument),*) -> i16,)*
            _library: Library,
        }

        fn resolve(library: Library) -> Result<Api, libloading::Error> {
            // SAFETY: each type is the signature that the standard gives that symbol, and the library is kept with them.
            unsafe { Ok(Api { $($field: *library.get($symbol)?,)* _library: library }) }
        }
    };
}

functions! {
    allocate "SQLAllocHandle" (i16, Pointer, *mut Pointer);
    free "SQLFreeHandle" (i16, Pointer);
    diagnose "SQLGetDiagRecW" (i16, Pointer, i16, *mut u16, *mut i32, *mut u16, i16, *mut i16);
    set_environment "SQLSetEnvAttr" (Pointer, i32, usize, i32);
    set_connection "SQLSetConnectAttrW" (Pointer, i32, usize, i32);
    connect "SQLDriverConnectW" (Pointer, Pointer, *const u16, i16, *mut u16, i16, *mut i16, u16);
    disconnect "SQLDisconnect" (Pointer);
    get_info "SQLGetInfoW" (Pointer, u16, *mut u16, i16, *mut i16);
    end_transaction "SQLEndTran" (i16, Pointer, i16);
    set_statement "SQLSetStmtAttrW" (Pointer, i32, usize, i32);
    translate "SQLNativeSqlW" (Pointer, *const u16, i32, *mut u16, i32, *mut i32);
    prepare "SQLPrepareW" (Pointer, *const u16, i32);
    bind_parameter "SQLBindParameter" (Pointer, u16, i16, i16, i16, usize, i16, Pointer, isize, *mut isize);
    execute "SQLExecute" (Pointer);
    execute_directly "SQLExecDirectW" (Pointer, *const u16, i32);
    row_count "SQLRowCount" (Pointer, *mut isize);
    more_results "SQLMoreResults" (Pointer);
    count_columns "SQLNumResultCols" (Pointer, *mut i16);
    describe_column "SQLDescribeColW" (Pointer, u16, *mut u16, i16, *mut i16, *mut i16, *mut usize, *mut i16, *mut i16);
    column_attribute "SQLColAttributeW" (Pointer, u16, u16, *mut u16, i16, *mut i16, *mut isize);
    fetch "SQLFetch" (Pointer);
    get_data "SQLGetData" (Pointer, u16, i16, Pointer, isize, *mut isize);
    foreign_keys "SQLForeignKeysW" (
        Pointer, *const u16, i16, *const u16, i16, *const u16, i16, *const u16, i16, *const u16, i16, *const u16, i16
    );
}

pub fn api() -> Result<&'static Api> {
    static API: OnceLock<Result<Api>> = OnceLock::new();
    let load = || {
        let name = std::env::var_os("TUTTI_ODBC_LIBRARY").unwrap_or("libodbc.so.2".into());
        // SAFETY: the driver manager is a library that the system or the user chose for the purpose.
        unsafe { Library::new(&name) }.and_then(resolve).map_err(|cause| {
            let detail = std::error::Error::source(&cause).map_or(cause.to_string(), ToString::to_string);
            Error::failed(format!("cannot load the ODBC driver manager: {detail}"))
                .help("install unixODBC and the database's driver, or name the library in TUTTI_ODBC_LIBRARY")
        })
    };
    API.get_or_init(load).as_ref().map_err(Clone::clone)
}

/// An environment, connection or statement. It must be dropped before the one that it was made from.
pub struct Handle {
    pub api: &'static Api,
    kind: i16,
    pub raw: Pointer,
    /// The driver has no Unicode functions, so the manager passes it the low byte of each unit of SQL or of a name.
    takes_bytes: bool,
}

// SAFETY: ODBC lets any thread use a handle, and nothing here uses one from two threads at once.
unsafe impl Send for Handle {}

impl Handle {
    pub fn new(kind: i16, parent: Option<&Self>) -> Outcome<Self> {
        let (api, mut raw) = (api()?, null_mut());
        // SAFETY: the parent is a live handle, or null for an environment.
        let status = unsafe { (api.allocate)(kind, parent.map_or(null_mut(), |parent| parent.raw), &mut raw) };
        match parent {
            Some(parent) => parent.check(status).map(drop)?,
            None if status < 0 => return Err(Error::failed("the ODBC driver manager did not start").into()),
            None => {}
        }
        Ok(Self { api, kind, raw, takes_bytes: parent.is_some_and(|parent| parent.takes_bytes) })
    }

    /// Finds out whether a character comes back whole from the driver of an open connection.
    pub fn try_unicode(&mut self) {
        let (sql, mut echo) = (self.wide("SELECT '\u{8A9E}'\0"), [0; 65]);
        // SAFETY: the text has that length and a zero, and the buffer has more units than we say.
        unsafe { (self.api.translate)(self.raw, sql.as_ptr(), sql.len() as i32 - 1, echo.as_mut_ptr(), 32, &mut 0) };
        self.takes_bytes = echo.contains(&0x9E);
    }

    /// Text as a function takes it.
    pub fn wide(&self, text: &str) -> Vec<u16> {
        if self.takes_bytes { text.bytes().map(u16::from).collect() } else { text.encode_utf16().collect() }
    }

    /// The text in a zeroed buffer that a function has written to.
    pub fn narrow(&self, buffer: &[u16]) -> String {
        let units = buffer.split(|&unit| unit == 0).next().unwrap_or_default();
        let bytes = self.takes_bytes.then(|| units.iter().map(|&unit| unit as u8).collect());
        bytes.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_else(|| String::from_utf16_lossy(units))
    }

    /// Turns the status of a call on this handle into its error. False means that there was no data.
    pub fn check(&self, status: i16) -> Outcome<bool> {
        match status {
            SUCCESS | SUCCESS_WITH_INFO => Ok(true),
            NO_DATA => Ok(false),
            _ => Err(self.failure()),
        }
    }

    /// The first error that the last call left.
    pub fn failure(&self) -> Failure {
        const LONGEST: i16 = 2000;
        let record = |number: i16| {
            let (mut state, mut native, mut message) = ([0; 6], 0, [0; LONGEST as usize + 1]);
            // SAFETY: a state is five characters and a zero, and the message has more room than we say.
            let status = unsafe {
                let (state, message) = (state.as_mut_ptr(), message.as_mut_ptr());
                (self.api.diagnose)(self.kind, self.raw, number, state, &mut native, message, LONGEST, &mut 0)
            };
            let message = self.narrow(&message).split_whitespace().collect::<Vec<_>>().join(" ");
            matches!(status, SUCCESS | SUCCESS_WITH_INFO).then(|| Failure::new(&self.narrow(&state), native, message))
        };
        let records: Vec<Failure> = (1..=20).map_while(record).collect();
        // The classes 00 to 02 are notices and warnings.
        let error = records.iter().find(|record| record.state.as_str() >= "03").or(records.first());
        error.cloned().unwrap_or_else(|| Error::failed("the ODBC driver failed, and gave no reason").into())
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is never used again.
        unsafe { (self.api.free)(self.kind, self.raw) };
    }
}
