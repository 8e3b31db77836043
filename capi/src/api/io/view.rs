//! Views and file pointers.

#![forbid(unsafe_code)]

use lull_mpiio::raw::{Representation, View, Whence};

use crate::api::datatypes::fortran::return_datatype;
use crate::prelude::*;

const WHENCE: Choices<Whence> = &[
    (MPI_SEEK_SET, "MPI_SEEK_SET", Whence::Start),
    (MPI_SEEK_CUR, "MPI_SEEK_CUR", Whence::Current),
    (MPI_SEEK_END, "MPI_SEEK_END", Whence::End),
];

pub fn MPI_File_set_view(
    fh: In<File>,
    disp: In<Offset>,
    etype: In<Datatype>,
    filetype: In<Datatype>,
    datarep: Text,
    info: In<Info>,
) -> Result<()> {
    let file = fh.get()?;
    // All ranks take part in finding it, whichever of them ask for it.
    let is_sequential = fh.object()?.amode & MPI_MODE_SEQUENTIAL.get() != 0;
    let current = is_sequential.then(|| file.shared_byte_offset()).transpose()?;
    let given = disp.get()?;
    let displacement = current.filter(|_| given == MPI_DISPLACEMENT_CURRENT.get()).unwrap_or(given);
    let view = || {
        let representation = Representation::named(&datarep.get()?.to_string_lossy())?;
        Ok(View {
            displacement,
            etype: etype.committed()?.clone(),
            filetype: filetype.committed()?.clone(),
            representation,
        })
    };
    file.set_view(view(), info.hints())
}

pub fn MPI_File_get_view(
    fh: In<File>,
    disp: Out<Offset>,
    etype: Out<Datatype>,
    filetype: Out<Datatype>,
    datarep: TextOut,
) -> Result<()> {
    let view = fh.get()?.view();
    datarep.set(view.representation.name(), MPI_MAX_DATAREP_STRING as usize)?;
    disp.set(view.displacement)?;
    return_datatype(etype, &view.etype)?;
    return_datatype(filetype, &view.filetype)
}

pub fn MPI_File_get_type_extent(fh: In<File>, datatype: In<Datatype>, extent: Out<Bytes>) -> Result<()> {
    extent.set(fh.get()?.view().representation.layout(datatype.get()?)?.extent())
}

pub fn MPI_File_get_byte_offset(fh: In<File>, offset: In<Offset>, disp: Out<Offset>) -> Result<()> {
    disp.set(fh.get()?.byte_offset(offset.get()?)?)
}

pub fn MPI_File_get_position(fh: In<File>, offset: Out<Offset>) -> Result<()> {
    offset.set(fh.get()?.position()?)
}

pub fn MPI_File_get_position_shared(fh: In<File>, offset: Out<Offset>) -> Result<()> {
    offset.set(fh.get()?.shared_position()?)
}

pub fn MPI_File_seek(fh: In<File>, offset: In<Offset>, whence: In<Int>) -> Result<()> {
    fh.get()?.seek(offset.get()?, whence.among(WHENCE)?).map(drop)
}

pub fn MPI_File_seek_shared(fh: In<File>, offset: In<Offset>, whence: In<Int>) -> Result<()> {
    fh.get()?.seek_shared(offset.get()?, whence.among(WHENCE)).map(drop)
}
