C     Fixed form, as old programs have it: one routine gets buffers of
C     two types. The last rank's values reach all.
      PROGRAM FIXED
      IMPLICIT NONE
      INCLUDE 'mpif.h'
      INTEGER RANK, RANKS, IERR
      DOUBLE PRECISION HALF
      CALL MPI_INIT(IERR)
      CALL MPI_COMM_RANK(MPI_COMM_WORLD, RANK, IERR)
      CALL MPI_COMM_SIZE(MPI_COMM_WORLD, RANKS, IERR)
      HALF = RANK / 2D0
      CALL MPI_BCAST(RANK, 1, MPI_INTEGER, RANKS - 1, MPI_COMM_WORLD,
     &               IERR)
      CALL MPI_BCAST(HALF, 1, MPI_DOUBLE_PRECISION, RANKS - 1,
     &               MPI_COMM_WORLD, IERR)
      CALL MPI_ALLREDUCE(MPI_IN_PLACE, RANK, 1, MPI_INTEGER, MPI_SUM,
     &                   MPI_COMM_WORLD, IERR)
      PRINT '(I1, F4.1, L2)', RANK, HALF, MPI_WTICK() .LT. 1
      CALL MPI_FINALIZE(IERR)
      END
