//! The exported symbols, which the build script writes.

#![allow(unsafe_op_in_unsafe_fn, unused_variables, clippy::all)]

use std::hint::black_box;

use crate::atomic::{fetch_across_gaps, whole_item};
use crate::callbacks::{self, Attribute};
use crate::constants::MPI_SUCCESS;
use crate::copies::Copies;
use crate::integer::{Indices, Narrowed, widened};
use crate::section::{Owner, Typed, contiguous, first_element, unless_no_op};
use crate::text::{Text, TextLength, TextOut, WordLists, Words, at_root, is_root};
use crate::{Address, datarep, marker, read, write};

include!(concat!(env!("OUT_DIR"), "/entries.rs"));
