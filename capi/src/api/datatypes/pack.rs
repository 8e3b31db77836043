//! Packing into a buffer of the program's.

use crate::prelude::*;

/// Takes the next `len` bytes of a packed buffer that holds `size`, and moves `position` past them.
#[inline(always)]
fn claim<K: Kind>(packed: Buf, size: In<K>, position: InOut<K>, len: usize) -> Result<*mut u8> {
    let capacity = Count::read(size.raw(), size.name())?;
    let start = Natural::read(position.input().raw(), "position")?;
    if start > capacity || len > capacity - start {
        return Err(overrun(packed.name(), size.name(), [len, start, capacity]));
    }
    let address = packed.checked(len, &Datatype::BYTE)?;
    position.set_raw((start + len) as i64)?;
    Ok(address.wrapping_add(start))
}

#[cold]
#[inline(never)]
fn overrun(buffer: Name, size: Name, [len, start, capacity]: [usize; 3]) -> Error {
    let cause =
        format!("{len} bytes from position {start} pass the end of {buffer}, whose {size} is {capacity}");
    Error::new(ErrorKind::Truncate, cause)
}

pub fn MPI_Pack(
    inbuf: Buf,
    incount: In<Count>,
    datatype: In<Datatype>,
    outbuf: BufMut,
    outsize: In<Count>,
    position: InOut<Count>,
    comm: In<Comm>,
) -> Result<()> {
    comm.get()?;
    let data = inbuf.of(incount, datatype)?;
    let packed = claim(*outbuf, outsize, position, data.size())?;
    // SAFETY: the caller promises both buffers, and `claim` checked the capacity.
    unsafe { data.pack_raw(0, packed, data.size()) };
    Ok(())
}

pub fn MPI_Unpack(
    inbuf: Buf,
    insize: In<Count>,
    position: InOut<Count>,
    outbuf: BufMut,
    outcount: In<Count>,
    datatype: In<Datatype>,
    comm: In<Comm>,
) -> Result<()> {
    comm.get()?;
    let data = outbuf.of(outcount, datatype)?;
    let packed = claim(inbuf, insize, position, data.size())?;
    // SAFETY: the caller promises both buffers, and `claim` checked the capacity.
    unsafe { data.unpack_raw(0, packed, data.size()) };
    Ok(())
}

pub fn MPI_Pack_size(
    incount: In<Count>,
    datatype: In<Datatype>,
    comm: In<Comm>,
    size: Out<Count>,
) -> Result<()> {
    comm.get()?;
    size.set_or_undefined(Some(datatype.get()?.size_of(incount.get()?)?))
}

fn external_size(datarep: &Text, count: usize, datatype: &Datatype) -> Result<usize> {
    if datarep.get()? != "external32" {
        return Err(refuse(ErrorKind::UnsupportedDatarep, "datarep", datarep.get()?.display(), "external32"));
    }
    datatype.size_of(count)?;
    Ok(count * datatype.external_size())
}

pub fn MPI_Pack_external(
    datarep: Text,
    inbuf: Buf,
    incount: In<Count>,
    datatype: In<Datatype>,
    outbuf: BufMut,
    outsize: In<Bytes>,
    position: InOut<Bytes>,
) -> Result<()> {
    let (count, datatype) = (incount.get()?, datatype.committed()?);
    let base = inbuf.checked(count, datatype)?;
    let start = position.input().raw();
    let packed = claim(*outbuf, outsize, position, external_size(&datarep, count, datatype)?)?;
    // SAFETY: the caller promises both buffers, and `claim` checked the capacity.
    unsafe { datatype.pack_external(base, count, packed) }
        .or_else(|error| position.set_raw(start).and(Err(error)))
}

pub fn MPI_Unpack_external(
    datarep: Text,
    inbuf: Buf,
    insize: In<Bytes>,
    position: InOut<Bytes>,
    outbuf: BufMut,
    outcount: In<Count>,
    datatype: In<Datatype>,
) -> Result<()> {
    let (count, datatype) = (outcount.get()?, datatype.committed()?);
    let (base, len) = (outbuf.checked(count, datatype)?, external_size(&datarep, count, datatype)?);
    let start = position.input().raw();
    let packed = claim(inbuf, insize, position, len)?;
    if len == 0 {
        return Ok(());
    }
    // SAFETY: the caller promises both buffers, and `claim` checked the capacity.
    unsafe { datatype.unpack_external(std::slice::from_raw_parts(packed, len), base, count) }
        .or_else(|error| position.set_raw(start).and(Err(error)))
}

pub fn MPI_Pack_external_size(
    datarep: Text,
    incount: In<Count>,
    datatype: In<Datatype>,
    size: Out<Bytes>,
) -> Result<()> {
    size.set(external_size(&datarep, incount.get()?, datatype.get()?)? as isize)
}
