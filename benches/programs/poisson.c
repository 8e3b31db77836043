/* Poisson's equation on a square by PETSc: assembly, algebraic multigrid and conjugate gradients, several times. */
#include <petscksp.h>

enum { EDGE = 128, SOLVES = 12 };

static PetscErrorCode assemble(Mat *matrix) {
    PetscInt first, end, size = EDGE * EDGE;
    PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, size, size, 5, NULL, 4, NULL, matrix));
    PetscCall(MatGetOwnershipRange(*matrix, &first, &end));
    for (PetscInt row = first; row < end; row++) {
        /* PETSc skips negative columns. */
        const PetscInt columns[5] = {row, row % EDGE ? row - 1 : -1, (row + 1) % EDGE ? row + 1 : -1, row - EDGE,
                                     row + EDGE < size ? row + EDGE : -1};
        PetscCall(MatSetValues(*matrix, 1, &row, 5, columns, (PetscScalar[]){4, -1, -1, -1, -1}, INSERT_VALUES));
    }
    PetscCall(MatAssemblyBegin(*matrix, MAT_FINAL_ASSEMBLY));
    return MatAssemblyEnd(*matrix, MAT_FINAL_ASSEMBLY);
}

static PetscErrorCode solve(PCType method, PetscReal *peak) {
    Mat matrix;
    Vec solution, load;
    KSP solver;
    PC preconditioner;
    PetscCall(assemble(&matrix));
    PetscCall(MatCreateVecs(matrix, &solution, &load));
    PetscCall(VecSet(load, 1.0 / ((EDGE + 1) * (EDGE + 1))));
    PetscCall(KSPCreate(PETSC_COMM_WORLD, &solver));
    PetscCall(KSPSetOperators(solver, matrix, matrix));
    PetscCall(KSPSetType(solver, KSPCG));
    PetscCall(KSPSetTolerances(solver, 1e-11, 0, 1e5, 10000));
    PetscCall(KSPGetPC(solver, &preconditioner));
    PetscCall(PCSetType(preconditioner, method));
    PetscCall(KSPSolve(solver, load, solution));
    PetscCall(VecMax(solution, NULL, peak));
    PetscCall(KSPDestroy(&solver));
    PetscCall(VecDestroy(&solution));
    PetscCall(VecDestroy(&load));
    return MatDestroy(&matrix);
}

int main(int argc, char **argv) {
    PetscReal peak, sum = 0;
    PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
    double start = MPI_Wtime();
    for (int i = 0; i < 2 * SOLVES; i++) {
        PetscCall(solve(i % 2 ? PCGAMG : PCJACOBI, &peak));
        sum += peak;
    }
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "Seconds: %f\nAnswer: %.10f\n", MPI_Wtime() - start, sum / (2 * SOLVES)));
    return PetscFinalize();
}
