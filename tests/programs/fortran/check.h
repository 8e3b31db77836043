! What the programs share. They use the module mpi_f08 with -DF08, the module mpi with -DF90, and otherwise mpif.h.
#ifdef F08
#define HANDLE(kind) type(kind)
#define STATUS_TYPE type(MPI_Status)
#define TAG_OF(status) status%MPI_TAG
#else
#define HANDLE(kind) integer
#define STATUS_TYPE integer, dimension(MPI_STATUS_SIZE)
#define TAG_OF(status) status(MPI_TAG)
#endif
#define CHECK(condition) call check(condition, __LINE__)

module checks
#if defined F08
  use mpi_f08
#elif defined F90
  use mpi
#else
  include 'mpif.h'
#endif
  integer :: rank, other, ierr
contains
  subroutine start()
    call MPI_Init(ierr)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
    other = 1 - rank
  end subroutine

  subroutine check(holds, line)
    logical, intent(in) :: holds
    integer, intent(in) :: line
    if (holds) return
    print '(a, i0)', 'failed at line ', line
    call MPI_Abort(MPI_COMM_WORLD, 1, ierr)
  end subroutine

  integer function class_of(code)
    integer, value :: code
    call MPI_Error_class(code, class_of, ierr)
  end function
end module
