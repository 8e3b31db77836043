! A program with wrappers of its own around two routines. Each prints its name, and calls the profiling twin.
#include "check.h"

program profiled
  use checks
  implicit none
  integer, asynchronous :: values(4)
  HANDLE(MPI_Request) :: request
  call start()
  call MPI_Barrier(MPI_COMM_WORLD, ierr)
  values = [1, 2, 3, 4]
  call MPI_Irecv(values(4), 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, request, ierr)
  call MPI_Send(values(1:3:2), 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, ierr)
  call PMPI_Wait(request, MPI_STATUS_IGNORE, ierr)
  CHECK(values(4) == 1)
  call MPI_Finalize(ierr)
end program

#ifdef F08
subroutine MPI_Barrier_f08(comm, ierror)
  use mpi_f08, only: MPI_Comm, PMPI_Barrier
  type(MPI_Comm), intent(in) :: comm
  integer, optional :: ierror
  print '(a)', 'barrier in Fortran'
  call PMPI_Barrier(comm, ierror)
end subroutine

subroutine MPI_Send_f08ts(buf, count, datatype, dest, tag, comm, ierror)
  use mpi_f08, only: MPI_Comm, MPI_Datatype, PMPI_Send
  type(*), intent(in) :: buf(..)
  integer, intent(in) :: count, dest, tag
  type(MPI_Datatype), intent(in) :: datatype
  type(MPI_Comm), intent(in) :: comm
  integer, optional :: ierror
  print '(a)', 'transfer in Fortran'
  call PMPI_Send(buf, count, datatype, dest, tag, comm, ierror)
end subroutine
#else
subroutine MPI_Barrier(comm, ierror)
  integer :: comm, ierror
  print '(a)', 'barrier in Fortran'
  call PMPI_Barrier(comm, ierror)
end subroutine

subroutine MPI_Irecv(buf, count, datatype, source, tag, comm, request, ierror)
  integer :: buf, count, datatype, source, tag, comm, request, ierror
  print '(a)', 'transfer in Fortran'
  call PMPI_Irecv(buf, count, datatype, source, tag, comm, request, ierror)
end subroutine
#endif
