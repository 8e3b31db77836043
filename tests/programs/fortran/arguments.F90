! The arguments that differ between Fortran and C, on two ranks.
#include "check.h"

module callbacks
  use checks
  use, intrinsic :: iso_c_binding
  implicit none
  integer(MPI_ADDRESS_KIND) :: deleted = 0
contains
  subroutine add_state(comm, key, state, value, copy, keep, code)
    HANDLE(MPI_Comm) :: comm
    integer :: key, code
    integer(MPI_ADDRESS_KIND) :: state, value, copy
    logical :: keep
    copy = value + state
    keep = comm == MPI_COMM_WORLD
    code = MPI_SUCCESS
  end subroutine

  subroutine note_deletion(comm, key, value, state, code)
    HANDLE(MPI_Comm) :: comm
    integer :: key, code
    integer(MPI_ADDRESS_KIND) :: value, state
    deleted = value
    code = MPI_SUCCESS
  end subroutine

  subroutine write_shifted(memory, datatype, count, file, position, state, code)
    type(c_ptr), value :: memory, file
    HANDLE(MPI_Datatype) :: datatype
    integer :: count, code
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: state
    integer, pointer :: from(:), to(:)
    call c_f_pointer(memory, from, [position + count])
    call c_f_pointer(file, to, [count])
    to = from(position + 1:) + int(state)
    code = MPI_SUCCESS
  end subroutine

  subroutine four_bytes(datatype, extent, state, code)
    HANDLE(MPI_Datatype) :: datatype
    integer(MPI_ADDRESS_KIND) :: extent, state
    integer :: code
    extent = 4
    code = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER)
  end subroutine
end module

program arguments
  use callbacks
  implicit none
  HANDLE(MPI_Comm) :: parent
  STATUS_TYPE :: status
  integer :: length
  logical :: flag

  call start()
  call MPI_Comm_get_parent(parent, ierr)
  if (parent == MPI_COMM_NULL) then
    call strings()
    call indices()
    call markers()
    call attributes()
    call representation()
    call spawning()
    call one_interface()
  else
    call report_arguments()
  end if
  call MPI_Finalize(ierr)

contains
  subroutine strings()
    HANDLE(MPI_Info) :: info
    character(8) :: text(2)
    character(MPI_MAX_OBJECT_NAME) :: name
    call MPI_Comm_set_name(MPI_COMM_WORLD, '  the world  ', ierr)
    name = repeat('x', len(name))
    call MPI_Comm_get_name(MPI_COMM_WORLD, name, length, ierr)
    CHECK(name == '  the world' .and. length == 11)
    text = 'kept'
    call MPI_Comm_get_name(MPI_COMM_WORLD, text(1), length, ierr)
    CHECK(all(text == ['  the wo', 'kept    ']))

    call MPI_Info_create(info, ierr)
    call MPI_Info_set(info, ' key ', '  a value ', ierr)
    length = 3
    call MPI_Info_get_string(info, 'key', length, text(1), flag, ierr)
    CHECK(flag .and. length == 7 .and. text(1) == 'a v')
    call MPI_Info_get(info, 'absent', 8, text(2), flag, ierr)
    CHECK(.not. flag .and. text(2) == 'kept')
    call MPI_Info_free(info, ierr)
    CHECK(info == MPI_INFO_NULL)
  end subroutine

  subroutine indices()
    HANDLE(MPI_Request) :: requests(3)
    integer, asynchronous :: value
    integer :: which(3), count
    requests = MPI_REQUEST_NULL
    call MPI_Waitany(3, requests, which(1), status, ierr)
    CHECK(which(1) == MPI_UNDEFINED)
    call MPI_Irecv(value, 1, MPI_INTEGER, other, MPI_ANY_TAG, MPI_COMM_WORLD, requests(3), ierr)
    call MPI_Send(rank, 1, MPI_INTEGER, other, 5, MPI_COMM_WORLD, ierr)
    call MPI_Waitany(3, requests, which(1), status, ierr)
    CHECK(which(1) == 3 .and. value == other .and. TAG_OF(status) == 5)
    call MPI_Ibarrier(MPI_COMM_WORLD, requests(1), ierr)
    which = 9
    call MPI_Waitsome(3, requests, count, which, MPI_STATUSES_IGNORE, ierr)
    CHECK(count == 1 .and. all(which == [1, 9, 9]))
  end subroutine

  subroutine markers()
    integer, volatile :: far(2)
    integer(MPI_ADDRESS_KIND) :: addresses(1)
    integer :: dims(2), coords(2), degrees(2), total
    logical :: periods(2)
    HANDLE(MPI_Datatype) :: absolute
    HANDLE(MPI_Comm) :: comm
    total = rank + 1
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierr)
    CHECK(total == 3)

    far = rank + 5
    call MPI_Get_address(far(2), addresses(1), ierr)
    call MPI_Type_create_hindexed(1, [1], addresses, MPI_INTEGER, absolute, ierr)
    call MPI_Type_commit(absolute, ierr)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 1, MPI_COMM_WORLD, ierr)
    call MPI_F_sync_reg(far)
    CHECK(far(1) == rank + 5 .and. far(2) == 6)
    CHECK(MPI_Aint_diff(MPI_Aint_add(addresses(1), 8_MPI_ADDRESS_KIND), addresses(1)) == 8)

    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [other], MPI_UNWEIGHTED, 1, [other], MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., comm, ierr)
    call MPI_Dist_graph_neighbors_count(comm, degrees(1), degrees(2), flag, ierr)
    CHECK(.not. flag)
    call MPI_Cart_create(MPI_COMM_WORLD, 2, [1, 2], [.false., .true.], .false., comm, ierr)
    call MPI_Cart_get(comm, 2, dims, periods, coords, ierr)
    CHECK(all(periods .eqv. [.false., .true.]))

    call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0, ierr)
    call MPI_Bsend(rank, 1, MPI_INTEGER, other, 7, MPI_COMM_WORLD, ierr)
    call MPI_Recv(total, 1, MPI_INTEGER, other, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierr)
    CHECK(total == other .and. TAG_OF(MPI_STATUS_IGNORE) == 0)
  end subroutine

  subroutine attributes()
    integer(MPI_ADDRESS_KIND), parameter :: wide = 2_MPI_ADDRESS_KIND**40
    integer(MPI_ADDRESS_KIND) :: value
    integer :: adding, sharing
    HANDLE(MPI_Comm) :: copy
    call MPI_Comm_create_keyval(add_state, note_deletion, adding, 5_MPI_ADDRESS_KIND, ierr)
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, sharing, wide, ierr)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, adding, wide, ierr)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, sharing, -wide, ierr)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, ierr)
    call MPI_Comm_get_attr(copy, sharing, value, flag, ierr)
    CHECK(flag .and. value == -wide)
    call MPI_Comm_free(copy, ierr)
    CHECK(deleted == wide + 5)
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, flag, ierr)
    CHECK(flag .and. value == huge(0))
  end subroutine

  subroutine representation()
    HANDLE(MPI_File) :: file
    integer :: back(2)
    call MPI_Register_datarep('shifted', MPI_CONVERSION_FN_NULL, write_shifted, four_bytes, 10_MPI_ADDRESS_KIND, ierr)
    call MPI_File_open(MPI_COMM_SELF, 'shifted' // achar(48 + rank) // '  ', &
                       MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file, ierr)
    call MPI_File_set_view(file, 0_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, 'shifted', MPI_INFO_NULL, ierr)
    call MPI_File_write(file, [1, 2], 2, MPI_INTEGER, status, ierr)
    call MPI_File_read_at(file, 0_MPI_OFFSET_KIND, back, 2, MPI_INTEGER, status, ierr)
    call MPI_File_close(file, ierr)
    CHECK(all(back == [11, 12]) .and. file == MPI_FILE_NULL)
  end subroutine

  ! Only the root's strings are valid, so the other rank's lists have no end.
  subroutine spawning()
    character(1000) :: commands(2)
    character(8) :: words(2, 3), heard(2)
    HANDLE(MPI_Comm) :: children
    call get_command_argument(0, commands(1))
    commands(2) = commands(1)
    words = 'x'
    if (rank == 0) words = reshape([character(8) :: ' a b', 'c', 'd', '', '', ''], [2, 3])
    call MPI_Comm_spawn_multiple(2, commands, words, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, MPI_COMM_WORLD, &
                                 children, MPI_ERRCODES_IGNORE, ierr)
    call MPI_Allgather(words, 0, MPI_CHARACTER, heard, 8, MPI_CHARACTER, children, ierr)
    CHECK(all(heard == ['a b,d,', 'c,    ']))
    call MPI_Comm_disconnect(children, ierr)
    call MPI_Comm_spawn(commands(1), MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, children, MPI_ERRCODES_IGNORE, ierr)
    call MPI_Allgather(words, 0, MPI_CHARACTER, heard, 8, MPI_CHARACTER, children, ierr)
    CHECK(heard(1) == '')
    call MPI_Comm_disconnect(children, ierr)
  end subroutine

  subroutine report_arguments()
    character(8) :: word, all_words
    integer :: i
    all_words = ''
    do i = 1, command_argument_count()
      call get_command_argument(i, word)
      all_words = trim(all_words) // trim(word) // ','
    end do
    call MPI_Allgather(all_words, 8, MPI_CHARACTER, word, 0, MPI_CHARACTER, parent, ierr)
    call MPI_Comm_disconnect(parent, ierr)
  end subroutine

  subroutine one_interface()
    HANDLE(MPI_Datatype) :: datatype
#if defined F08
    integer(MPI_COUNT_KIND) :: large
    integer :: classic(MPI_STATUS_SIZE)
    class(*), allocatable :: anything
    call MPI_Type_contiguous(2_MPI_COUNT_KIND**33, MPI_INTEGER, datatype)
    call MPI_Type_size(size=large, datatype=datatype)
    CHECK(large == 2_MPI_COUNT_KIND**35)
    call MPI_Sendrecv(rank, 1_MPI_COUNT_KIND, MPI_INTEGER, other, 8, length, 1_MPI_COUNT_KIND, MPI_INTEGER, other, 8, &
                      MPI_COMM_WORLD, status)
    call MPI_Status_f082f(status, classic)
    CHECK(length == other .and. classic(MPI_TAG) == 8)
    CHECK(all([MPI_INTEGER, datatype] /= MPI_REAL))
    anything = MPI_COMM_WORLD
    CHECK(storage_size(anything) == 32)
#elif defined F90
    type(c_ptr) :: memory
    real(8), pointer :: reals(:, :)
    call MPI_Alloc_mem(48_MPI_ADDRESS_KIND, MPI_INFO_NULL, memory, ierr)
    call c_f_pointer(memory, reals, [2, 3])
    call MPI_Sizeof(reals, length, ierr)
    call MPI_Type_match_size(MPI_TYPECLASS_REAL, length, datatype, ierr)
    CHECK(datatype == MPI_REAL8)
    call MPI_Free_mem(reals, ierr)
#else
    ! What MPI has removed takes addresses and attributes in default integers.
    integer :: items(3), offsets(2), sizes(2), key
    call MPI_Address(items(1), offsets(1), ierr)
    call MPI_Address(items(3), offsets(2), ierr)
    call MPI_Type_struct(2, [1, 1], offsets - offsets(1), [MPI_INTEGER, MPI_INTEGER], datatype, ierr)
    sizes = -1
    call MPI_Type_extent(datatype, sizes(1), ierr)
    CHECK(all(sizes == [12, -1]))
    call MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, key, 0, ierr)
    call MPI_Attr_put(MPI_COMM_WORLD, key, -3, ierr)
    call MPI_Attr_get(MPI_COMM_WORLD, key, sizes(1), flag, ierr)
    CHECK(flag .and. all(sizes == [-3, -1]))
#endif
  end subroutine
end program
