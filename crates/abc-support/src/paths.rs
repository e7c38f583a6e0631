//! Paths that need not be UTF-8, in serialized data and in printed commands.
//!
//! Use `#[serde(with = "abc_support::paths")]` on a field that holds paths. In JSON and TOML a path is
//! a string if it is UTF-8, and an array of bytes otherwise.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A path that can be serialized without loss.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EncodedPath(pub PathBuf);

pub fn encode(path: impl AsRef<Path>) -> EncodedPath {
    EncodedPath(path.as_ref().to_owned())
}

impl Serialize for EncodedPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.to_str() {
            Some(text) => serializer.serialize_str(text),
            None => serializer.serialize_bytes(self.0.as_os_str().as_bytes()),
        }
    }
}

impl<'de> Deserialize<'de> for EncodedPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Postcard is not self-describing, but encodes a string as it does bytes.
        let bytes = if deserializer.is_human_readable() {
            deserializer.deserialize_any(PathVisitor)
        } else {
            deserializer.deserialize_byte_buf(PathVisitor)
        };
        Ok(EncodedPath(OsString::from_vec(bytes?).into()))
    }
}

struct PathVisitor;

impl<'de> Visitor<'de> for PathVisitor {
    type Value = Vec<u8>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a path, as a string or an array of bytes")
    }

    fn visit_str<E>(self, text: &str) -> Result<Vec<u8>, E> {
        Ok(text.into())
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
        Ok(bytes.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut bytes: A) -> Result<Vec<u8>, A::Error> {
        std::iter::from_fn(|| bytes.next_element().transpose()).collect()
    }
}

/// The type of a field that [`serialize`] and [`deserialize`] handle.
pub trait PathField {
    type Encoded: Serialize + for<'de> Deserialize<'de>;
    fn to_encoded(&self) -> Self::Encoded;
    fn from_encoded(encoded: Self::Encoded) -> Self;
}

impl PathField for PathBuf {
    type Encoded = EncodedPath;

    fn to_encoded(&self) -> EncodedPath {
        encode(self)
    }

    fn from_encoded(encoded: EncodedPath) -> PathBuf {
        encoded.0
    }
}

impl PathField for Option<PathBuf> {
    type Encoded = Option<EncodedPath>;

    fn to_encoded(&self) -> Self::Encoded {
        self.as_ref().map(encode)
    }

    fn from_encoded(encoded: Self::Encoded) -> Self {
        encoded.map(|path| path.0)
    }
}

macro_rules! impl_path_collection {
    ($($collection:ty),*) => {$(
        impl PathField for $collection {
            type Encoded = Vec<EncodedPath>;

            fn to_encoded(&self) -> Self::Encoded {
                self.iter().map(encode).collect()
            }

            fn from_encoded(encoded: Self::Encoded) -> Self {
                encoded.into_iter().map(|path| From::from(path.0)).collect()
            }
        }
    )*};
}

impl_path_collection!(Vec<PathBuf>, Vec<OsString>, BTreeSet<PathBuf>);

pub fn serialize<S: Serializer>(field: &impl PathField, serializer: S) -> Result<S::Ok, S::Error> {
    field.to_encoded().serialize(serializer)
}

pub fn deserialize<'de, T: PathField, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    T::Encoded::deserialize(deserializer).map(T::from_encoded)
}

/// Quotes one argument for a POSIX shell, in printable UTF-8. Unlike shlex, it handles any bytes.
pub fn quote_argument(argument: impl AsRef<OsStr>) -> String {
    let is_safe = |character: char| character.is_alphanumeric() || "%+,-./:=@_".contains(character);
    let argument = argument.as_ref();
    if let Some(text) =
        argument.to_str().filter(|text| !text.is_empty() && text.chars().all(is_safe))
    {
        return text.to_owned();
    }
    // dash has no $'\351'.
    let escape_bytes = |bytes: &[u8]| -> String {
        bytes.iter().map(|byte| format!("'\"$(printf '\\{byte:03o}')\"'")).collect()
    };
    let mut quoted = String::from("'");
    for chunk in argument.as_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\'' => quoted.push_str("'\\''"),
                // Command substitution would strip a newline.
                _ if character == '\n' || !character.is_control() => quoted.push(character),
                _ => quoted.push_str(&escape_bytes(character.to_string().as_bytes())),
            }
        }
        quoted.push_str(&escape_bytes(chunk.invalid()));
    }
    quoted + "'"
}

/// Quotes each argument, and joins them with spaces.
pub fn quote_command(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    arguments.into_iter().map(quote_argument).collect::<Vec<_>>().join(" ")
}

/// Removes `.` and `..` lexically, without following symlinks: `build/../src/a.c` becomes `src/a.c`.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(normalized.pop()),
            Component::CurDir => {}
            _ => normalized.push(component),
        }
    }
    normalized
}
