//! Values of any shape, through serde.

#![forbid(unsafe_code)]

use std::any::type_name;
use std::io::Write;
use std::ops::{Deref, DerefMut};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::outline::{Mark, Outline};
use super::type_names::signature_of;
use super::{BounceBuffer, Outgoing, Payload, Value, sealed};
use crate::Result;
use lull_core::TypeTag;
use lull_core::fail;

/// Sends whatever serde can, such as maps, nested `Vec`s, and enums with fields. It needs the feature `serde`.
///
/// ```
/// # let world = lull_mpi::init()?;
/// use std::collections::HashMap;
/// use lull_mpi::Serde;
///
/// let mut ages = HashMap::new();
/// if world.rank() == 0 {
///     ages.insert("oak".to_string(), vec![120, 340]);
/// }
/// let Serde(ages) = world.broadcast(Serde(ages), 0)?;
///
/// world.send(&Serde(&ages), world.rank(), 0)?;
/// let (Serde(copy), _) = world.receive::<Serde<HashMap<String, Vec<i32>>>>(world.rank(), 0)?;
/// assert_eq!(copy["oak"], [120, 340]);
/// # Ok::<(), lull_mpi::Error>(())
/// ```
///
/// Sender and receiver must name the same type, but for references and module paths, and with `str` counting as
/// `String` and a slice as a `Vec`. The fields and variants that the value has must have the same names and types too.
///
/// The format is postcard's, which does not describe itself. So it cannot carry `#[serde(flatten)]`,
/// `#[serde(skip_serializing_if)]`, untagged or internally tagged enums, or `serde_json::Value`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Serde<T>(pub T);

impl<T> Deref for Serde<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Serde<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T: Serialize> Payload for Serde<T> {
    type Owned = Self;
}

impl<T: Serialize> sealed::Payload for Serde<T> {
    fn type_tag() -> TypeTag {
        TypeTag { signature: signature_of(type_name::<T>(), 0), name: type_name::<Self>() }
    }

    fn outgoing(&self) -> Result<Outgoing> {
        let (mut bounce, outline) = (BounceBuffer::new(0)?, Outline::default());
        if let Err(cause) = postcard::to_io(&outline.drawing(&self.0), &mut bounce.0) {
            fail!(Type, "cannot serialize {}: {cause}", type_name::<T>());
        }
        let marks = outline.into_marks();
        let count = marks.len() as Mark;
        marks.chain([count]).try_for_each(|word| bounce.0.write_all(&word.to_ne_bytes()))?;
        Ok(bounce.into())
    }
}

impl<T: Serialize + DeserializeOwned> Value for Serde<T> {}

impl<T: Serialize + DeserializeOwned> sealed::Value for Serde<T> {
    const BYTES: Option<usize> = None;

    fn decode(bytes: &[u8]) -> Result<Self> {
        let name = type_name::<T>();
        let Some((bytes, marks)) = split_marks(bytes) else {
            fail!(Type, "cannot deserialize {name}: the data was not sent as a `Serde`")
        };
        match postcard::take_from_bytes(bytes) {
            Ok((value, [])) => check_outline(&value, marks).map(|()| Self(value)),
            Ok((_, rest)) => fail!(Type, "cannot deserialize {name}: {} bytes are left over", rest.len()),
            Err(postcard::Error::WontImplement) => fail!(
                Type,
                "cannot deserialize {name}: it needs a format that describes itself, as flattened fields and \
                 untagged enums do; send it as a String of JSON"
            ),
            Err(cause) => fail!(Type, "cannot deserialize {name}: {cause}"),
        }
    }
}

type MarkBytes = [u8; size_of::<Mark>()];

/// A message holds the value, the marks of its outline, and their number.
fn split_marks(message: &[u8]) -> Option<(&[u8], &[MarkBytes])> {
    let (rest, &count) = message.split_last_chunk()?;
    let length = (Mark::from_ne_bytes(count) as usize).checked_mul(size_of::<Mark>())?;
    let (value, marks) = rest.split_at(rest.len().checked_sub(length)?);
    Some((value, marks.as_chunks().0))
}

/// Refuses a value that has a part which the sender's had not. It may lack some, as a `Weak` does once it is alone.
fn check_outline<T: Serialize>(value: &T, marks: &[MarkBytes]) -> Result<()> {
    let outline = Outline::default();
    let _what_was_drawn_counts = postcard::serialize_with_flavor::<_, _, usize>(
        &outline.drawing(value),
        postcard::ser_flavors::Size::default(),
    );
    match outline.stranger(|mark| marks.binary_search_by_key(&mark, |&it| Mark::from_ne_bytes(it)).is_ok()) {
        Some(part) => {
            fail!(Type, "the sender's type has the name of {}, but differs in {part}", type_name::<T>())
        }
        None => Ok(()),
    }
}
