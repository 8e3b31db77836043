! Array sections as buffers, on two ranks. Each result is compared with what an assignment of the same sections gives.
#include "check.h"

program sections
  use checks
  implicit none
  type particle
    integer :: id
    real(8) :: x
  end type
  integer, parameter :: n = 24
  integer, asynchronous, target :: mine(n, n), got(n, n)
  integer :: theirs(n, n), wanted(n, n), i, count
  HANDLE(MPI_Request) :: requests(2)
  STATUS_TYPE :: status

  call start()
  mine = reshape([(i + 1000 * rank, i = 1, n * n)], [n, n])
  theirs = mine + 1000 * (other - rank)
  call point_to_point()
  call components()
  call polymorphic()
  call derived_datatypes()
  call collectives()
  call persistent()
  call one_sided()
  call atomics()
  call files()
  call refusals()
  call MPI_Finalize(ierr)

contains
  subroutine clear()
    got = -1
    wanted = -1
  end subroutine

  subroutine point_to_point()
    integer, allocatable, asynchronous :: long(:, :)
    call clear()
    call MPI_Sendrecv(mine(2, :), n, MPI_INTEGER, other, 0, got(n:1:-1, 3), n, MPI_INTEGER, other, 0, &
                      MPI_COMM_WORLD, status, ierr)
    wanted(n:1:-1, 3) = theirs(2, :)
    CHECK(all(got == wanted))

    ! The message ends within a column of each section, and is shorter than the receive.
    call clear()
    call MPI_Irecv(got(2:8:3, 1:9:2), 14, MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(1), ierr)
    call MPI_Barrier(MPI_COMM_WORLD, ierr)
    call MPI_Isend(mine(1:4, n:1:-5), 7, MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(2), ierr)
    call MPI_Wait(requests(1), status, ierr)
    call MPI_Wait(requests(2), MPI_STATUS_IGNORE, ierr)
    call MPI_Get_count(status, MPI_INTEGER, count, ierr)
    wanted(2:8:3, 1:9:2) = reshape([theirs(1:4, n), theirs(1:3, n - 5)], [3, 5], [-1])
    CHECK(count == 7 .and. all(got == wanted))

    ! This one is sent only after the call has returned.
    long = reshape([(i + rank, i = 1, 300000)], [3, 100000])
    call MPI_Isend(long(1, :), 100000, MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(1), ierr)
    call MPI_Irecv(long(3, :), 100000, MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(2), ierr)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierr)
    CHECK(all(long(3, :) == long(1, :) - rank + other .and. long(2, :) == long(1, :) + 1))
  end subroutine

  subroutine components()
    type(particle), asynchronous :: sent(5), received(5)
    character(4), asynchronous :: words(3)
    sent = [(particle(i, i + rank), i = 1, 5)]
    received = particle(0, 0)
    call MPI_Irecv(received%x, 5, MPI_DOUBLE_PRECISION, other, 0, MPI_COMM_WORLD, requests(1), ierr)
    words = ['aaaa', 'bbbb', 'cccc']
    call MPI_Irecv(words(1:3:2), 6, MPI_CHARACTER, other, 1, MPI_COMM_WORLD, requests(2), ierr)
    call MPI_Barrier(MPI_COMM_WORLD, ierr)
    call MPI_Send(sent%x, 5, MPI_DOUBLE_PRECISION, other, 0, MPI_COMM_WORLD, ierr)
    call MPI_Send('123456', 6, MPI_CHARACTER, other, 1, MPI_COMM_WORLD, ierr)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierr)
    CHECK(all(received%id == 0 .and. nint(received%x) == sent%id + other))
    CHECK(all(words == ['1234', 'bbbb', '56cc']))
  end subroutine

  subroutine polymorphic()
    complex(8), asynchronous :: pairs(3)
    call clear()
    pairs = [(cmplx(i, rank, 8), i = 1, 3)]
    got(1, :) = mine(1, :)
    call broadcast_any(got(1, 1:n:2), pairs)
    wanted(1, :) = mine(1, :)
    wanted(1, 1:n:2) = mine(1, 1:n:2) - 1000 * rank
    CHECK(all(got == wanted) .and. all(pairs == [1, 2, 3]))
  end subroutine

  subroutine broadcast_any(strided, whole)
    class(*), asynchronous :: strided(:), whole(:)
#ifdef F08
    call MPI_Bcast(strided, n / 2, MPI_INTEGER, 0, MPI_COMM_WORLD, ierr)
#else
    call MPI_Bcast(got(1, 1:n:2), n / 2, MPI_INTEGER, 0, MPI_COMM_WORLD, ierr)
#endif
    call MPI_Ibcast(whole, 3, MPI_DOUBLE_COMPLEX, 0, MPI_COMM_WORLD, requests(1), ierr)
    call MPI_Wait(requests(1), status, ierr)
  end subroutine

  ! A datatype counts within the section, and not within the whole array.
  subroutine derived_datatypes()
    HANDLE(MPI_Datatype) :: every_third
    call MPI_Type_vector(4, 1, 3, MPI_INTEGER, every_third, ierr)
    call MPI_Type_commit(every_third, ierr)
    call clear()
    call MPI_Irecv(got(5, :), 2, MPI_2INTEGER, other, 0, MPI_COMM_WORLD, requests(1), ierr)
    call MPI_Isend(mine(1:n:2, 1), 1, every_third, other, 0, MPI_COMM_WORLD, requests(2), ierr)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierr)
    wanted(5, 1:4) = theirs(1:n:6, 1)
    CHECK(all(got == wanted))
    call MPI_Type_free(every_third, ierr)
  end subroutine

  subroutine collectives()
    logical :: is_done
    call clear()
    call MPI_Allreduce(mine(1, :), got(1:n:2, 1:2), n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierr)
    wanted(1:n:2, 1:2) = reshape(mine(1, :) + theirs(1, :), [n / 2, 2])
    CHECK(all(got == wanted))

    got = mine
    wanted = mine
    call MPI_Iallreduce(MPI_IN_PLACE, got(3, :), n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1), ierr)
    is_done = .false.
    do while (.not. is_done)
      call MPI_Request_get_status(requests(1), is_done, status, ierr)
    end do
    wanted(3, :) = mine(3, :) + theirs(3, :)
    CHECK(all(got == wanted))
    call MPI_Wait(requests(1), status, ierr)

    ! What the program writes meanwhile, between the blocks, stays.
    call clear()
    call MPI_Iallgatherv(mine(1, 1:2), 2, MPI_INTEGER, got(2, :), [2, 2], [0, 5], MPI_INTEGER, MPI_COMM_WORLD, &
                         requests(1), ierr)
    got(2, 4) = 7
    call MPI_Ibcast(got(4, 1:5:2), 3, MPI_INTEGER, 0, MPI_COMM_WORLD, requests(2), ierr)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierr)
    wanted(2, 1:7) = [1, n + 1, -1, 7, -1, 1001, n + 1001]
    CHECK(all(got == wanted))
  end subroutine

  ! Each start takes what the section holds by then.
  subroutine persistent()
    call clear()
    call MPI_Allreduce_init(got(1, :), got(2, :), n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, requests(1), ierr)
    call MPI_Recv_init(got(3, :), n, MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(2), ierr)
    do i = 1, 3
      got(1, :) = mine(i, :)
      got(2, :) = 0
      call MPI_Startall(2, requests, ierr)
      call MPI_Send(mine(i, :), n, MPI_INTEGER, other, 0, MPI_COMM_WORLD, ierr)
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierr)
      CHECK(all(got(2, :) == mine(i, :) + theirs(i, :) .and. got(3, :) == theirs(i, :)))
    end do
    call MPI_Request_free(requests(1), ierr)
    call MPI_Request_free(requests(2), ierr)
  end subroutine

  subroutine one_sided()
    integer, asynchronous :: exposed(n)
    HANDLE(MPI_Win) :: win
    call clear()
    exposed = 1
    call MPI_Win_create(exposed, 4_MPI_ADDRESS_KIND * n, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win, ierr)
    call MPI_Win_fence(0, win, ierr)
    call MPI_Accumulate(mine(2, :), n, MPI_INTEGER, other, 0_MPI_ADDRESS_KIND, n, MPI_INTEGER, MPI_SUM, win, ierr)
    call MPI_Win_fence(0, win, ierr)
    call MPI_Get(got(6, :), n, MPI_INTEGER, other, 0_MPI_ADDRESS_KIND, n, MPI_INTEGER, win, ierr)
    call MPI_Win_fence(0, win, ierr)
    call MPI_Get_accumulate(mine(1, 1:3:2), n, MPI_INTEGER, got(7, :), n, MPI_INTEGER, other, 0_MPI_ADDRESS_KIND, n, &
                            MPI_INTEGER, MPI_NO_OP, win, ierr)
    call MPI_Win_fence(0, win, ierr)
    wanted(6:7, :) = spread(mine(2, :) + 1, 1, 2)
    CHECK(all(got == wanted))
    call MPI_Win_free(win, ierr)
  end subroutine

  ! One item takes two elements of a row.
  subroutine atomics()
    integer(MPI_ADDRESS_KIND), parameter :: first = 0
    integer, asynchronous :: exposed(2)
    HANDLE(MPI_Win) :: win
    call clear()
    exposed = [-5, -6]
    call MPI_Win_create(exposed, 8_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win, ierr)
    call MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN, ierr)
    call MPI_Win_fence(0, win, ierr)
    call MPI_Fetch_and_op(mine(2, :), got(1, :), MPI_2INTEGER, other, first, MPI_MAXLOC, win, ierr)
    call MPI_Win_fence(0, win, ierr)
    CHECK(all(exposed == theirs(2, 1:2)))
    call MPI_Win_fence(0, win, ierr)
    call MPI_Fetch_and_op(mine(1, 1:1), got(2:1:-1, n), MPI_2INTEGER, other, first, MPI_NO_OP, win, ierr)
    call MPI_Win_fence(0, win, ierr)
    call MPI_Get_accumulate(mine(3, :), 1, MPI_2INTEGER, got(3, :), 1, MPI_2INTEGER, other, first, 1, MPI_2INTEGER, &
                            MPI_MAXLOC, win, ierr)
    call MPI_Win_fence(0, win, ierr)
    call MPI_Compare_and_swap(mine(4, :), mine(3, :), got(4, n:1:-1), MPI_INTEGER, other, first, win, ierr)
    call MPI_Win_fence(0, win, ierr)
    call MPI_Fetch_and_op(mine(5, :), got(5, :), MPI_INTEGER, other, first, MPI_SUM, win, ierr)
    call MPI_Win_fence(0, win, ierr)
    wanted(1, 1:2) = [-5, -6]
    wanted(2:1:-1, n) = mine(2, 1:2)
    wanted(3, 1:2) = mine(2, 1:2)
    wanted(4, n) = mine(3, 1)
    wanted(5, 1) = mine(4, 1)
    CHECK(all(got == wanted))
    CHECK(all(exposed == [theirs(4, 1) + theirs(5, 1), theirs(3, 2)]))
    call MPI_Compare_and_swap(mine(:, 1), mine(:, 2), got(6, :), MPI_INTEGER8, other, first, win, ierr)
    CHECK(class_of(ierr) == MPI_ERR_BUFFER)
    call MPI_Win_free(win, ierr)
  end subroutine

  subroutine files()
    HANDLE(MPI_File) :: file
    call clear()
    call MPI_File_open(MPI_COMM_WORLD, 'sections.data', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                       MPI_INFO_NULL, file, ierr)
    call MPI_File_set_view(file, 4_MPI_OFFSET_KIND * n * rank, MPI_INTEGER, MPI_INTEGER, 'external32', MPI_INFO_NULL, ierr)
    call MPI_File_iwrite_at(file, 0_MPI_OFFSET_KIND, mine(7, :), n, MPI_INTEGER, requests(1), ierr)
    call MPI_Wait(requests(1), status, ierr)
    call MPI_File_read_all_begin(file, got(8, :), n, MPI_INTEGER, ierr)
    call MPI_File_read_all_end(file, got(8, :), status, ierr)
    wanted(8, :) = mine(7, :)
    CHECK(all(got == wanted))
    call MPI_File_close(file, ierr)
  end subroutine

  subroutine refusals()
    HANDLE(MPI_Win) :: win
    character(MPI_MAX_ERROR_STRING) :: message
    integer :: code
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, ierr)
    call MPI_Isend(mine(1, :), n + 1, MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(1), code)
    call MPI_Error_string(code, message, count, ierr)
    CHECK(class_of(code) == MPI_ERR_COUNT .and. index(message, 'MPI_Isend of buf') > 0)
    call MPI_Win_create(got(1, :), 4_MPI_ADDRESS_KIND * n, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win, code)
    CHECK(class_of(code) == MPI_ERR_BUFFER)
  end subroutine
end program
