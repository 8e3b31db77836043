! A library that is lent a communicator.
integer(c_int) function sum_of_ranks(handle) bind(c)
    use iso_c_binding
    use mpi_f08
    integer(c_int), value :: handle
    type(MPI_Comm) :: comm
    integer :: total
    comm%MPI_VAL = handle
    call MPI_Comm_rank(comm, total)
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, comm)
    sum_of_ranks = total
end function
