// As much of MPI and SimGrid as the NAS benchmarks need to run as one process, with no clock.
#pragma once

#include <stdlib.h>
#include <string.h>

typedef int MPI_Request, MPI_Status;

// A type is its size.
enum { MPI_INT = sizeof(int), MPI_DOUBLE = sizeof(double) };

#define MPI_Init(...)
#define MPI_Finalize()
#define MPI_Barrier(...)
#define MPI_Abort(world, status) exit(status)
#define MPI_Comm_rank(world, rank) (*(rank) = 0)
#define MPI_Comm_size(world, size) (*(size) = 1)
#define MPI_Wtime() 0.0

#define MPI_Allreduce(from, to, count, type, ...) memcpy(to, from, (size_t)(count) * (type))
#define MPI_Reduce MPI_Allreduce
#define MPI_Alltoall(from, count, type, to, ...) memcpy(to, from, (size_t)(count) * (type))
#define MPI_Alltoallv(from, counts, from_offsets, type, to, to_counts, to_offsets, ...)            \
  memcpy((to) + *(to_offsets), (from) + *(from_offsets), (size_t)*(counts) * (type))

// There is no other process to talk to.
#define MPI_Send(...) abort()
#define MPI_Irecv(...) abort()
#define MPI_Wait(...) abort()

#define SMPI_SHARED_MALLOC malloc
#define SMPI_SHARED_FREE free
#define SMPI_SAMPLE_GLOBAL(start, condition, step, ...) for (start; condition; step)
#define TRACE_smpi_set_category(name)
