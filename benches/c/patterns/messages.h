/* Halos, neighbourhoods and wildcards. */
#pragma once
#include <stddef.h>

#include "ring.h"

/* A cube with a layer of ghost cells, in a periodic grid of ranks, as in finite differences. */
static struct {
    int edge, beside[3][2];
    MPI_Comm grid;
    /* By axis, side, and whether it is the ghost layer. */
    MPI_Datatype faces[3][2][2];
} cube;

static int layer(int side, int is_ghost) { return side ? cube.edge + is_ghost : 1 - is_ghost; }

/* Writes a face or checks a ghost layer, but for the rim, which faces share. */
static void visit_face(int axis, int side, int is_ghost) {
    long width = cube.edge + 2, pitch[3] = {width * width, width, 1};
    long across = pitch[axis == 0], along = pitch[axis == 2 ? 1 : 2], rim = cube.edge > 2;
    double *face = outgoing + layer(side, is_ghost) * pitch[axis];
    double mark = mark_of(is_ghost ? cube.beside[axis][side] : rank);
    for (long i = 1 + rim; i <= cube.edge - rim; i++) {
        for (long j = 1 + rim; j <= cube.edge - rim; j += along == 1 ? stride : 1) {
            double *cell = face + i * across + j * along, value = mark + rim * (i * width + j);
            if (is_ghost) expect(*cell == value);
            else *cell = value;
        }
    }
}

static void faces_step(void) {
    MPI_Request requests[12];
    for (int face = 0; face < 6; face++) visit_face(face / 2, face % 2, 0);
    for (int face = 0; face < 6; face++) {
        int axis = face / 2, side = face % 2, peer = cube.beside[axis][side];
        MPI_Irecv(outgoing, 1, cube.faces[axis][side][1], peer, face ^ 1, cube.grid, &requests[face]);
        MPI_Isend(outgoing, 1, cube.faces[axis][side][0], peer, face, cube.grid, &requests[6 + face]);
    }
    MPI_Waitall(12, requests, MPI_STATUSES_IGNORE);
    for (int face = 0; face < 6; face++) visit_face(face / 2, face % 2, 1);
}

static MPI_Comm periodic_grid(void) {
    int shape[3] = {0};
    MPI_Comm grid;
    MPI_Dims_create(ranks, 3, shape);
    MPI_Cart_create(WORLD, 3, shape, (int[]){1, 1, 1}, 0, &grid);
    return grid;
}

static double halo_faces(void) {
    for (cube.edge = 1; cube.edge * cube.edge < count;) cube.edge++;
    int edge = cube.edge, width = edge + 2;
    cube.grid = periodic_grid();
    for (int i = 0; i < 12; i++) {
        int axis = i / 4, side = i / 2 % 2, lengths[3] = {edge, edge, edge}, starts[3] = {1, 1, 1};
        MPI_Datatype *face = &cube.faces[axis][side][i % 2];
        lengths[axis] = 1;
        starts[axis] = layer(side, i % 2);
        MPI_Cart_shift(cube.grid, axis, 1, &cube.beside[axis][0], &cube.beside[axis][1]);
        MPI_Type_create_subarray(3, (int[]){width, width, width}, lengths, starts, MPI_ORDER_C, MPI_DOUBLE, face);
        MPI_Type_commit(face);
    }
    outgoing = allocate(sizeof(double) * width * width * width);
    double time = time_steps(faces_step);
    for (int i = 0; i < 12; i++) MPI_Type_free(&cube.faces[i / 4][i / 2 % 2][i % 2]);
    MPI_Comm_free(&cube.grid);
    return time;
}

/* The type of the pattern that is running. */
static MPI_Datatype layout;

static double time_with_layout(MPI_Datatype type, int blocks, void (*step)(void)) {
    layout = type;
    double time = time_with_blocks(blocks, step);
    MPI_Type_free(&layout);
    return time;
}

enum { COLUMNS = 18 };

/* The second and the last but one column of a matrix become the neighbours' outer ones. */
static void columns_step(void) {
    int span = (count - 1) * COLUMNS + 1;
    for (int side = 0; side < 2; side++) {
        double *inner = outgoing + (side ? COLUMNS - 2 : 1), *outer = outgoing + (side ? 0 : COLUMNS - 1);
        fill(inner, span, COLUMNS, mark_of(rank));
        MPI_Sendrecv(inner, 1, layout, beside[side], 0, outer, 1, layout, beside[!side], 0, WORLD, MPI_STATUS_IGNORE);
        check(outer, span, COLUMNS, mark_of(beside[!side]), 1);
    }
}

static double halo_columns(void) { return time_with_layout(vector_of(count, 1, COLUMNS), COLUMNS, columns_step); }

/* Scattered nodes of an unstructured mesh go to consecutive ghosts. */
static int node(int i) { return 3 * i + (i * 2654435761u >> 16) % 3; }

static void indexed_step(void) {
    for (int i = 0; i < count; i += stride) outgoing[node(i)] = mark_of(rank) + i;
    MPI_Sendrecv(outgoing, 1, layout, beside[1], 0, incoming, count, MPI_DOUBLE, beside[0], 0, WORLD, MPI_STATUS_IGNORE);
    check_side(0);
}

static double halo_indexed(void) {
    int *nodes = allocate(count * sizeof(int));
    MPI_Datatype type;
    for (int i = 0; i < count; i++) nodes[i] = node(i);
    MPI_Type_create_indexed_block(count, 1, nodes, MPI_DOUBLE, &type);
    free(nodes);
    return time_with_layout(committed(type), 3, indexed_step);
}

/* A header and every second word, packed by hand. */
static void packed_step(void) {
    double *out = outgoing + 2 * count, *in = incoming + 2 * count;
    int room = 2 * count * sizeof(double), packed = 0, unpacked = 0, sender, step = stride > 2 ? stride : 2;
    fill(outgoing, 2 * count, step, mark_of(rank));
    MPI_Pack(&rank, 1, MPI_INT, out, room, &packed, WORLD);
    MPI_Pack(outgoing, 1, layout, out, room, &packed, WORLD);
    MPI_Sendrecv(out, packed, MPI_PACKED, beside[1], 0, in, room, MPI_PACKED, beside[0], 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Unpack(in, room, &unpacked, &sender, 1, MPI_INT, WORLD);
    MPI_Unpack(in, room, &unpacked, incoming, 1, layout, WORLD);
    expect(sender == beside[0]);
    check(incoming, 2 * count, step, mark_of(sender), 1);
}

static double halo_packed(void) { return time_with_layout(vector_of(count, 1, 2), 4, packed_step); }

static MPI_Request standing[4];

static void persistent_step(void) {
    for (int side = 0; side < 2; side++) write_block(outgoing + side * count);
    MPI_Startall(4, standing);
    MPI_Waitall(4, standing, MPI_STATUSES_IGNORE);
    for (int side = 0; side < 2; side++) check_side(side);
}

static double halo_persistent(void) {
    allocate_buffers(2 * count);
    for (int side = 0; side < 2; side++) {
        MPI_Recv_init(incoming + side * count, count, MPI_DOUBLE, beside[side], !side, WORLD, &standing[side]);
        MPI_Send_init(outgoing + side * count, count, MPI_DOUBLE, beside[side], side, WORLD, &standing[2 + side]);
    }
    double time = time_steps(persistent_step);
    for (int i = 0; i < 4; i++) MPI_Request_free(&standing[i]);
    return time;
}

static void waitany_step(void) {
    MPI_Request requests[4];
    start_halo(requests);
    for (int left = 2, side; left > 0; left--) {
        MPI_Waitany(2, requests, &side, MPI_STATUS_IGNORE);
        check_side(side);
    }
    MPI_Waitall(2, requests + 2, MPI_STATUSES_IGNORE);
}

static double halo_waitany(void) { return time_with_blocks(2, waitany_step); }

static void testsome_step(void) {
    MPI_Request requests[4];
    start_halo(requests);
    for (int left = 4, done, which[4]; left > 0; left -= done) {
        MPI_Testsome(4, requests, &done, which, MPI_STATUSES_IGNORE);
        for (int i = 0; i < done; i++)
            if (which[i] < 2) check_side(which[i]);
    }
}

static double halo_testsome(void) { return time_with_blocks(2, testsome_step); }

static void buffered_step(void) {
    write_block(outgoing);
    for (int side = 0; side < 2; side++) MPI_Bsend(outgoing, count, MPI_DOUBLE, beside[side], side, WORLD);
    for (int side = 0; side < 2; side++) {
        MPI_Recv(incoming + side * count, count, MPI_DOUBLE, beside[side], !side, WORLD, MPI_STATUS_IGNORE);
        check_side(side);
    }
}

static double halo_buffered(void) {
    int room = 16 * (count * sizeof(double) + MPI_BSEND_OVERHEAD);
    void *buffer = allocate(room);
    MPI_Buffer_attach(buffer, room);
    double time = time_with_blocks(2, buffered_step);
    MPI_Buffer_detach(&buffer, &room);
    free(buffer);
    return time;
}

static MPI_Comm graph;

static int degree(void) { return ranks == 2 ? 1 : 2; }

static void (*graph_call)(void);

static void graph_step(void) {
    for (int side = 0; side < degree(); side++) write_block(outgoing + side * count);
    graph_call();
    for (int side = 0; side < degree(); side++) check_side(side);
}

static double time_on_graph(void (*call)(void)) {
    const int weights[2] = {1, 1};
    MPI_Dist_graph_create_adjacent(WORLD, degree(), beside, weights, degree(), beside, weights, MPI_INFO_NULL, 0, &graph);
    graph_call = call;
    double time = time_with_blocks(2, graph_step);
    MPI_Comm_free(&graph);
    return time;
}

static void graph_allgather(void) {
    MPI_Neighbor_allgather(outgoing, count, MPI_DOUBLE, incoming, count, MPI_DOUBLE, graph);
}

static double neighbor_allgather(void) { return time_on_graph(graph_allgather); }

static void graph_alltoallv(void) {
    const int counts[2] = {count, count}, starts[2] = {0, count};
    MPI_Neighbor_alltoallv(outgoing, counts, starts, MPI_DOUBLE, incoming, counts, starts, MPI_DOUBLE, graph);
}

static double neighbor_alltoallv(void) { return time_on_graph(graph_alltoallv); }

static void graph_ialltoallw(void) {
    const int counts[2] = {count, count};
    const MPI_Aint starts[2] = {0, count * sizeof(double)};
    const MPI_Datatype types[2] = {MPI_DOUBLE, MPI_DOUBLE};
    MPI_Request request;
    MPI_Ineighbor_alltoallw(outgoing, counts, starts, types, incoming, counts, starts, types, graph, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static double neighbor_ialltoallw(void) { return time_on_graph(graph_ialltoallw); }

/* Its force stays at home. */
struct particle {
    double position[3], force[3];
    int species;
    double charge;
};

static int leavers(int from) { return count / LINE - ((long)stamp + from) % 3; }

/* A number of particles that the receiver does not know moves to the right. */
static void particles_step(void) {
    struct particle *out = (void *)outgoing, *in = (void *)incoming;
    MPI_Request request;
    MPI_Status status;
    int arrivals;
    for (int i = 0, all = leavers(rank); i < all; i++)
        out[i] = (struct particle){.position = {mark_of(rank)}, .species = i, .charge = stamp};
    MPI_Isend(out, leavers(rank), layout, beside[1], 0, WORLD, &request);
    MPI_Probe(beside[0], 0, WORLD, &status);
    MPI_Get_count(&status, layout, &arrivals);
    expect(arrivals == leavers(beside[0]));
    MPI_Recv(in, arrivals, layout, beside[0], 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < arrivals; i++)
        expect(in[i].position[0] == mark_of(beside[0]) && in[i].species == i && in[i].charge == stamp);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static MPI_Datatype particle_type(void) {
    const MPI_Aint places[3] = {0, offsetof(struct particle, species), offsetof(struct particle, charge)};
    MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){3, 1, 1}, places, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT, MPI_DOUBLE}, &type);
    return committed(type);
}

static double particles(void) { return time_with_layout(particle_type(), 1, particles_step); }

/* As in Cannon's product of matrices. */
static void shift_step(void) {
    write_block(incoming);
    MPI_Sendrecv_replace(incoming, count, MPI_DOUBLE, beside[1], 0, beside[0], 0, WORLD, MPI_STATUS_IGNORE);
    check_side(0);
}

static double shift_in_place(void) { return time_with_blocks(1, shift_step); }

/* Four planes flow through the ranks one way, and then four the other way, as in a transport sweep. */
static void wavefront_step(void) {
    for (int plane = 0; plane < 8; plane++) {
        int upwind = plane / 4, first = upwind ? ranks - 1 : 0, last = ranks - 1 - first;
        if (rank != first) {
            MPI_Recv(incoming, count, MPI_DOUBLE, beside[upwind], plane, WORLD, MPI_STATUS_IGNORE);
            check(incoming, count, stride, mark_of(beside[upwind]) - plane, 1);
        }
        if (rank != last) {
            fill(outgoing, count, stride, mark_of(rank) - plane);
            MPI_Send(outgoing, count, MPI_DOUBLE, beside[!upwind], plane, WORLD);
        }
    }
}

static double wavefront(void) { return time_with_blocks(1, wavefront_step); }

/* Rank 0 deals out tasks, whose number is the tag, to whoever returns a result. Tag 0 ends the step. */
static void workers_step(void) {
    MPI_Status status;
    if (rank == 0) {
        int tasks = 4 * (ranks - 1), dealt = 0;
        for (; dealt < ranks - 1; dealt++) MPI_Send(NULL, 0, MPI_BYTE, dealt + 1, dealt + 1, WORLD);
        for (int done = 0; done < tasks; done++) {
            MPI_Recv(incoming, count, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
            MPI_Send(NULL, 0, MPI_BYTE, status.MPI_SOURCE, dealt < tasks ? ++dealt : 0, WORLD);
            check(incoming, count, stride, mark_of(status.MPI_SOURCE) - status.MPI_TAG, 1);
        }
        return;
    }
    while (MPI_Recv(NULL, 0, MPI_BYTE, 0, MPI_ANY_TAG, WORLD, &status), status.MPI_TAG != 0) {
        fill(outgoing, count, stride, mark_of(rank) - status.MPI_TAG);
        MPI_Send(outgoing, count, MPI_DOUBLE, 0, status.MPI_TAG, WORLD);
    }
}

static double wildcard_workers(void) { return time_with_blocks(1, workers_step); }

/* Nobody knows who will send, as in PETSc's assembly: synchronous sends, probes, and a barrier that does not block. */
static void consensus_step(void) {
    int tag = (long)stamp % 2, arrivals = 0, is_sent = 0, is_over = 0, found;
    MPI_Request request;
    MPI_Message message;
    MPI_Status status;
    write_block(outgoing);
    MPI_Issend(outgoing, count, MPI_DOUBLE, (rank + 1 + (long)stamp % (ranks - 1)) % ranks, tag, WORLD, &request);
    while (!is_over) {
        MPI_Improbe(MPI_ANY_SOURCE, tag, WORLD, &found, &message, &status);
        if (found) {
            MPI_Mrecv(incoming, count, MPI_DOUBLE, &message, MPI_STATUS_IGNORE);
            check_block(incoming, status.MPI_SOURCE);
            arrivals++;
        }
        if (is_sent) MPI_Test(&request, &is_over, MPI_STATUS_IGNORE);
        else if (MPI_Test(&request, &is_sent, MPI_STATUS_IGNORE), is_sent) MPI_Ibarrier(WORLD, &request);
    }
    expect(arrivals == 1);
}

static double wildcard_consensus(void) { return time_with_blocks(1, consensus_step); }

/* Many messages wait, and are taken from any source in another order. */
static void backlog_step(void) {
    MPI_Request requests[WINDOW];
    for (int i = 0; i < WINDOW; i++) fill(outgoing + i * count, count, stride, mark_of(rank) + i * count);
    for (int i = 0; i < WINDOW; i++) MPI_Isend(outgoing + i * count, count, MPI_DOUBLE, beside[1], i, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    for (int i = 0; i < WINDOW; i++) {
        int tag = 27 * i % WINDOW;
        MPI_Recv(incoming, count, MPI_DOUBLE, MPI_ANY_SOURCE, tag, WORLD, MPI_STATUS_IGNORE);
        check(incoming, count, stride, mark_of(beside[0]) + tag * count, 1);
    }
    MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
}

static double wildcard_backlog(void) { return time_with_blocks(WINDOW, backlog_step); }
